"""What each part of the settings is made of."""

from typing import Annotated, TypeAlias

import msgspec

from volery.records.base import Record

Count: TypeAlias = Annotated[int, msgspec.Meta(ge=1)]
Amount: TypeAlias = Annotated[float, msgspec.Meta(gt=0)]


class Section(Record, forbid_unknown_fields=True):
    pass
