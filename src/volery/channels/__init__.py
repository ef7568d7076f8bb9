"""Status messages in Slack, Telegram and Discord: a view of a swarm's event log."""

from volery.channels.courier import status_messages

__all__ = ["status_messages"]
