import threading

import pytest

from tests.support.model_server import until
from tests.support.serving import Server


@pytest.fixture
def server(volery):
    return Server(volery).ready()


@pytest.fixture
def gate(model):
    """The model echoes, and holds each prompt that starts with "held" until this is set."""
    opened = threading.Event()

    async def respond(request):
        if request.prompt.startswith("held"):
            await until(opened.is_set)
        return request.prompt

    model.respond = respond
    return opened
