import pytest

from tests.support.chats import Discord, Slack, Telegram


@pytest.fixture(params=[Slack, Telegram, Discord])
async def chat(request):
    async with request.param() as server:
        yield server
