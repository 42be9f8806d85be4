import subprocess
import sys

from the_loop.state.files import remove_tree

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


def test_a_lock_has_one_holder_although_each_removes_its_file(tmp_path):
    argvs = ([sys.executable, "-c", COUNTER, tmp_path, patience] for patience in ("None", "None", "600") * 2)
    assert [each.wait() for each in list(map(subprocess.Popen, argvs))] == [0] * 6
    assert list(tmp_path.iterdir()) == []


def test_a_tree_is_removed_however_deep_or_closed_and_no_link_is_followed(tmp_path):
    (kept := tmp_path / "kept").mkdir(0o500)
    script = "mkdir -p tree/b/c tree/$0; cd tree; ln -s ../kept link; mkfifo pipe; chmod 0 b; chmod 500 ."
    subprocess.run(["sh", "-ec", script, "a/" * 1100], cwd=tmp_path, check=True)
    remove_tree(tmp_path / "tree")
    assert list(tmp_path.iterdir()) == [kept]
    assert kept.stat().st_mode & 0o777 == 0o500
