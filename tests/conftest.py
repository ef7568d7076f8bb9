import os
import signal

import pytest

from tests.support.model_server import ModelServer
from tests.support.volery import Volery


def pytest_configure():
    # `nohup` and `&` have these ignored, and each program that a test signals would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(scope="session")
def engine_cache(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    cache = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "engines"
    cache.mkdir(mode=0o700, exist_ok=True)
    return cache


@pytest.fixture
def model():
    """Echoes, until a test sets `model.respond`."""
    with ModelServer() as server:
        yield server


@pytest.fixture
def volery(tmp_path, engine_cache, model):
    runner = Volery(tmp_path, engine_cache, model.settings())
    yield runner
    runner.close()
