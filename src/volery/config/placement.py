"""The settings of remote workers."""

from volery.config.section import Section


class Placement(Section):
    pass
