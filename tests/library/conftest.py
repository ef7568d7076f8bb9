import pytest


@pytest.fixture(autouse=True)
def surroundings(volery, monkeypatch):
    """The library runs in the test's own process, with the scratch home of `volery`."""
    for name in ("HOME", "VOLERY_HOME", "VOLERY_CONFIG"):
        monkeypatch.setenv(name, volery.env[name])
    monkeypatch.chdir(volery.workspace)
