"""What an item leaves on the machine."""

import os

import pytest
from the_loop.state.files import is_locked, lock

from tests.support.loop import AGENT, LABEL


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
