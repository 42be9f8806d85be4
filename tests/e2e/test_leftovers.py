"""What an item leaves on the machine, and that removing lock files keeps them exclusive."""

import os
import subprocess
import sys

import pytest
from the_loop.state.files import is_locked, lock

from tests.support.loop import AGENT, LABEL

COUNTER = """
import os, sys
from pathlib import Path
from the_loop.state.files import lock
for _ in range(300):
    with lock(Path(sys.argv[1], "a.lock"), patience=eval(sys.argv[2])):
        os.mkdir(inside := Path(sys.argv[1], "inside"))
        os.sched_yield()
        os.rmdir(inside)
"""


def leftovers(loop):
    return [path.name for folder in ("locks", "scratch") for path in loop.root.glob(f"local/{folder}/*")]


@pytest.mark.parametrize("sandboxed", [False, True])
def test_finished_items_leave_no_lock_or_scratch_files(loop, repo, sandboxed):
    loop.configure(sandbox={"enabled": sandboxed}, agent={"command": AGENT})
    closed, cleaned, unstarted = (repo.open_issue(title, labels=[LABEL]) for title in "abc")
    closed.comment("the-loop do\n$ touch a $TMPDIR/b; git add a; git commit -qm Add; echo Added.")
    cleaned.comment("the-loop do")
    loop.quiesce()
    repo.pulls[0].merge()
    closed.close()
    unstarted.close()
    cleaned.comment("the-loop cleanup")
    loop.quiesce()
    closed.comment("Thanks.")
    loop.quiesce()
    assert len(loop.log("session.released")) == 2
    assert set(leftovers(loop)) <= {"cycle.lock", "github-octo-repo.git.lock"}


def test_a_lock_file_that_a_kill_left_is_removed_unless_it_is_held(loop):
    loop.poll()
    left, held = (loop.root / f"local/locks/github-octo-repo-{n}.turn.lock" for n in (1, 2))
    left.touch()
    with lock(held):
        for path in (left, held):
            os.utime(path, (0, 0))
        (loop.root / "local/census.json").unlink()
        loop.poll()
        assert not left.exists()
        assert is_locked(held)


def test_a_lock_has_one_holder_although_each_removes_its_file(tmp_path):
    argvs = ([sys.executable, "-c", COUNTER, tmp_path, patience] for patience in ("None", "None", "600") * 2)
    assert [each.wait() for each in list(map(subprocess.Popen, argvs))] == [0] * 6
    assert list(tmp_path.iterdir()) == []
