"""Real Claude Code, in the default sandbox, fixes a real bug in a third party's project on a real Gitea.

The project is inflection 0.5.1, whose `camelize("", False)` raises IndexError. The model is a script.
"""

import sys
from contextlib import closing

from tests.real.gitea import Gitea
from tests.real.model import Model, Run, Say
from tests.real.project import BRANCH, Project
from tests.support.loop import ROOT

SDIST = ROOT / ".tools/inflection-0.5.1.tar.gz"
RELEASE = "release/0.5"
PYTEST = "python -m pytest -q"
FIXTURE_TEST = """
import gzip, pathlib, inflection
def test_the_words_of_the_lfs_file_and_the_submodule():
    singular = gzip.decompress(pathlib.Path("words.gz").read_bytes()).decode().split()
    assert [*map(inflection.pluralize, singular)] == pathlib.Path("corpus/plural").read_text().split()
"""
NEW_TEST = """

def test_camelize_with_lower_accepts_an_empty_string() -> None:
    assert inflection.camelize("", False) == ""
"""
DEBRIS = [".env", "debug.log", "scratch.py"]
FIX = [
    Run(f"cat >> test_inflection.py <<'EOF'\n{NEW_TEST}EOF\n{PYTEST} 2>&1 | tee debug.log | tail -3"),
    Run("echo PASSWORD=hunter2 > .env; echo 'import inflection' > scratch.py"),
    Run(r"sed -i 's/return string\[0\]/breakpoint(); return string[:1]/' inflection/__init__.py"),
    Run("git commit -am 'Let camelize take an empty string'"),
    Run(f"sed -i 's/breakpoint(); //' inflection/__init__.py; {PYTEST} | tail -1"),
    Run("git commit -am 'Let camelize take an empty string'"),
    Say(
        "Fixed.\n<pull-request>\nLet camelize take an empty string\n\nIt raised IndexError.\n</pull-request>"
    ),
    Say("I leave my scratch files."),
]


def set_up(project):
    colleague = project.colleague
    project.add_library("corpus")
    colleague.push("octo/corpus", "echo people octopi > plural")
    colleague.push(
        "octo/repo",
        f"""
        tar -x -z -f {SDIST} --strip-components 1 --no-same-owner
        git submodule -q add ../corpus.git corpus
        git lfs track '*.gz'; echo person octopus | gzip > words.gz
        cat > test_words.py <<'EOF'{FIXTURE_TEST}EOF""",
    )
    project.use_pre_commit(checks=[PYTEST])
    colleague.run("octo/repo", f"git push -q origin HEAD:refs/heads/{RELEASE}")
    colleague.push("octo/repo", "echo Not released. > NEWS")
    project.protect(RELEASE)
    project.give_signing_key()


def test_the_pull_request_holds_the_fix_and_its_test_and_nothing_else(tmp_path):
    title, body = "camelize fails on an empty string", '`camelize("", False)` raises IndexError.'
    with (
        Gitea() as hub,
        closing(Project(hub, tmp_path, title, body)) as project,
        Model(FIX) as model,
    ):
        set_up(project)
        project.loop.configure(agent=model.agent("claude"))
        project.loop.env |= model.login("claude", project.loop.home)

        reply = project.comment(f"the-loop do base:{RELEASE}")

        failing, _, _, rejected, passing, _ = model.results
        assert "1 failed, 456 passed" in failing
        assert "no-breakpoint" in rejected
        assert "457 passed" in passing
        assert [name for name in DEBRIS if name not in reply] == [], reply
        (pull,) = project.world.call("alice", "GET", "/pulls")
        assert (pull["base"]["ref"], pull["title"]) == (RELEASE, "Let camelize take an empty string")
        assert "fail without the change and pass with it" in pull["body"]
        assert project.verified() == [True]
        files = project.world.call("alice", "GET", f"/pulls/{pull['number']}/files")
        assert [file["filename"] for file in files] == ["inflection/__init__.py", "test_inflection.py"]
        assert "457 passed" in project.colleague.run("octo/repo", f"{sys.executable} -m pytest -q", BRANCH)
        assert all((project.loop.checkout(project.issue) / name).exists() for name in DEBRIS)
