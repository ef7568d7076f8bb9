from contextlib import closing

import pytest

from tests.support.temporal import Pool, Temporal


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    with Temporal(tmp_path_factory.mktemp("temporal")) as server:
        yield server.start()


@pytest.fixture
def pool(temporal, volery, model):
    with closing(Pool(temporal, volery, model)) as pool:
        yield pool
