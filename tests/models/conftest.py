import pytest

from tests.support.model_client import Client
from tests.support.model_server import APIS, ModelServer


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture
async def connect(server, tmp_path):
    """Make a client whose provider is the scripted server, with any other keys given."""
    clients = []

    def connect(api="openai-completions", name="lab/m", environ=None, **keys):
        provider = server.settings(api, **keys)["models"]["providers"]["lab"]
        settings = {"providers": {name.partition("/")[0]: provider}}
        clients.append(Client(settings, name, environ or {}, tmp_path))
        return clients[-1]

    yield connect
    for client in clients:
        await client.catalog.aclose()
