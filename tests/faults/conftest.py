import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.faults.machine import Machine


@pytest.fixture(scope="session")
def launcher():
    ours, theirs = socket.socketpair()
    argv = [sys.executable, "-I", Path(__file__).with_name("launcher.py"), str(theirs.fileno())]
    with subprocess.Popen(argv, env={}, cwd="/", stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]), ours:
        theirs.close()
        yield ours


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
