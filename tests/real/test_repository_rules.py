"""A repository's own rules, enforced by real programs: pre-commit, and Gitea's protection of branches."""

from contextlib import closing

import pytest

from tests.real.gitea import Gitea
from tests.real.project import BRANCH, Project

COMMIT = "git add -A; git commit -qm Work; echo Done."


@pytest.fixture
def project(tmp_path):
    with Gitea() as hub, closing(Project(hub, tmp_path)) as project:
        yield project


def test_code_that_pre_commit_rejects_is_not_pushed_and_is_there_to_be_mended(project):
    project.use_pre_commit()
    reply = project.say(
        "echo 'breakpoint()' > app.py; git add app.py; git commit -qm App 2>&1 || echo What now?"
    )
    assert "no-breakpoint" in reply and "What now?" in reply
    assert project.branches == ["main"]
    project.say(f"sed -i s/breakpoint/print/ app.py; {COMMIT}")
    assert (
        project.colleague.run("octo/repo", "git diff --name-only origin/main; cat app.py", BRANCH)
        == "app.py\nprint()"
    )


def test_a_branch_that_wants_signatures_refuses_the_work_until_there_is_a_key(project):
    project.protect("main")
    assert "unverified commit" in project.say(f"touch one; {COMMIT}")
    assert project.branches == ["main"]
    project.give_signing_key()
    (report,) = project.loop.json("doctor", "--no-cron", schema="checkup", code=None)
    assert [each["result"] for each in report["findings"] if each["check"] == "signing key"] == ["ok"]
    reply = project.say(f"cat {project.loop.folder}/signing-key || echo No key.; touch two; {COMMIT}")
    assert "No key." in reply
    assert project.verified() == [True, True]
