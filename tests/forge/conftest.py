import pytest

from tests.support.standin import GitHub
from tests.support.world import GitHubWorld


@pytest.fixture
def hub(tmp_path):
    with GitHub(tmp_path / "hub") as hub:
        yield hub


@pytest.fixture
def world(hub, tmp_path):
    return GitHubWorld(hub, tmp_path / "root")


@pytest.fixture
def forge(world):
    return world.connect()


@pytest.fixture
def repo(world):
    """The stand-in's own model, for tests that are about GitHub alone."""
    return world.model
