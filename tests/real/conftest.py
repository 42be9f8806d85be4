import pytest

from tests.real.agent_bench import bench, kind  # noqa: F401
from tests.real.browser import page  # noqa: F401
from tests.real.podman import podman  # noqa: F401
from tests.web.serving import serve  # noqa: F401


@pytest.fixture
def command_server():
    """Here every command goes through bin/."""
    return
