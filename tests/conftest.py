import pytest

from tests.support import fork_server
from tests.support.loop import LABEL, Loop
from tests.support.release import old, release  # noqa: F401
from tests.support.standin import GitHub


def pytest_configure(config):
    config.addinivalue_line("markers", "through_bin: start every command by bin/, none by the fork server")


@pytest.fixture(scope="session")
def command_server():
    with fork_server.running("tests.support.forked_command") as server:
        yield server


@pytest.fixture
def hub(tmp_path):
    with GitHub(tmp_path / "hub") as hub:
        yield hub


@pytest.fixture
def repo(hub):
    return hub.add_repo("octo/repo", files={"README.md": "# Demo\n"})


@pytest.fixture
def issue(repo):
    return repo.open_issue("Greet the user", "Print a greeting.", labels=[LABEL])


@pytest.fixture
def make_loop(request, tmp_path, hub, repo):
    through_bin = request.node.get_closest_marker("through_bin")
    server = None if through_bin else request.getfixturevalue("command_server")
    loops = []

    def make(name="loop", **settings):
        loops.append(Loop(tmp_path / name, hub, server, **settings))
        return loops[-1]

    yield make
    for loop in loops:
        loop.close()


@pytest.fixture
def loop(make_loop):
    return make_loop()


@pytest.fixture
def running(loop, issue):
    """An item that was started, and whose first turn is over."""
    issue.comment("the-loop do")
    loop.poll()
    return issue
