"""Ending a run as on macOS, which hands over no orphans and hides its own programs' environment.

On Linux the watchdog is made to behave so.
"""

import sys

import pytest
from the_loop.model.ending import Ending
from the_loop.sandbox.process import supervise

from tests.support.workspaces import agent, new_home, running_in, workspace

AS_MACOS = f"""
import sys
sys.path += {sys.path!r}
import psutil
from the_loop.sandbox.process.watchdog import main
psutil.Process.environ, sys.platform = lambda _: {{}}, "darwin"
main()
"""
DETACHED = f"{sys.executable} -c \"import os, time; os.setsid(); open('ready', 'w'); time.sleep(600)\""


@pytest.fixture
def space(tmp_path, monkeypatch):
    new_home(tmp_path, monkeypatch)
    if sys.platform == "linux":
        monkeypatch.setattr(supervise, "WATCHDOG", [sys.executable, "-I", "-S", "-c", AS_MACOS])
    space = workspace(sandbox=sys.platform != "linux")
    yield space
    for left in running_in(space):
        left.kill()


@pytest.mark.parametrize(
    "script",
    ["sleep 600 & touch ready; wait", "(sleep 600 &); touch ready; sleep 600", f"{DETACHED} & wait"],
    ids=["child", "orphan", "in-its-own-session"],
)
def test_a_stop_leaves_nothing_running(space, script):
    assert agent(space, script, should_stop=(space.checkout / "ready").exists).ending is Ending.STOPPED
    assert running_in(space) == []


def test_what_a_finished_agent_left_in_the_background_is_ended(space):
    assert agent(space, "sleep 600 & echo done").text == "done"
    assert running_in(space) == []
