import pytest

from tests.faults.machine import Machine
from tests.support import fork_server


@pytest.fixture(scope="session")
def launcher():
    with fork_server.running("tests.faults.launcher") as server:
        yield server


@pytest.fixture
def make_machine(launcher, tmp_path, hub, repo):
    machines = []

    def make(name="machine", **settings):
        machines.append(Machine(launcher, tmp_path / name, hub, **settings))
        return machines[-1]

    yield make
    for machine in machines:
        machine.close()


@pytest.fixture
def machine(make_machine):
    return make_machine()
