import subprocess
import sys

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
