"""The settings of status messages."""

from volery.config.section import Section


class Channels(Section):
    pass
