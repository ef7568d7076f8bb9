"""The settings of accounts and handoffs."""

from volery.config.section import Section


class Account(Section):
    pass


class HandoffSettings(Section):
    pass
