"""The behavioural suite, with every child on a worker."""

import pytest

from tests.behaviour.fronts import Front
from tests.behaviour.test_swarms import *  # noqa: F403


@pytest.fixture
def front(volery, pool):
    pool.configure(heartbeatSeconds=4)
    pool.worker()
    return Front("javascript", volery, {"placement": "cloud:pool"})
