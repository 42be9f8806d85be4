"""Work moves between machines with its records: nothing is lost, replayed or left unworked."""

import json
import shutil
import subprocess

import pytest

from tests.e2e.tracked import commit, git, track
from tests.support.loop import LABEL, replies


@pytest.fixture
def remote(tmp_path):
    git(tmp_path, "init", "--bare", "--initial-branch=main", "state.git")
    return tmp_path / "state.git"


def push(loop, remote):
    commit(loop)
    git(loop.folder, "push", remote, "main")


def pull(loop, remote):
    git(loop.folder, "pull", "--no-rebase", "--no-edit", remote, "main")


@pytest.fixture
def old(loop, repo, issue):
    """A machine that has delivered a pull request for the issue."""
    track(loop)
    issue.comment("the-loop do\n$ touch first; echo First.")
    loop.poll()
    return loop


def leave_input(loop, issue, pull_request, name):
    """On both threads, recorded but not yet worked on."""
    issue.comment(f"$ touch {name}-issue")
    pull_request.comment(f"$ touch {name}-pull; echo Did {name}.")
    loop.route()
    assert len(loop.record(issue)["poll"]["pending"]) == 2


def assert_one_cycle_does_it_once(loop, repo, issue, name):
    before = len(loop.turns())
    loop.poll()
    assert replies(repo.pulls[0])[-1:] == [f"Did {name}."]
    loop.quiesce()
    (prompt,) = loop.prompts()[before:]
    history, new = prompt.split("## New for this turn")
    assert new.count("$ touch") == 2 and "Print a greeting." in history and "touch first" in history
    files = repo.git("ls-tree", "--name-only", "the-loop/issue-1").split()
    assert {"first", f"{name}-issue", f"{name}-pull"} <= set(files) and len(repo.pulls) == 1
    assert replies(issue) == ["First."] and loop.record(issue)["poll"]["pending"] == []
    assert sum(each.body.startswith("<!-- the-loop:status") for each in issue.comments) == 1


def test_work_goes_to_a_clone_and_comes_back_by_a_pull(old, make_loop, remote, tmp_path, repo, issue):
    leave_input(old, issue, repo.pulls[0], "there")
    push(old, remote)
    git(tmp_path, "clone", remote, "new")
    new = make_loop("new")
    assert [path.name for path in new.root.iterdir()] == ["portable"]
    assert_one_cycle_does_it_once(new, repo, issue, "there")

    leave_input(new, issue, repo.pulls[0], "back")
    push(new, remote)
    pull(old, remote)
    assert_one_cycle_does_it_once(old, repo, issue, "back")
    assert "Did there." in old.prompts()[-1] and old.record(issue)["turns"] == 3


def test_a_machine_that_is_already_polling_takes_up_what_a_pull_brings(
    old, make_loop, remote, hub, repo, issue
):
    new = make_loop("new", instance={"scope": {"mode": "locked"}})
    git(new.folder, "init", "--initial-branch=main")
    leave_input(old, issue, repo.pulls[0], "pulled")
    new.quiesce()
    hub.advance(1800)  # the lists no longer reach back to any of it
    repo.open_issue("Unrelated")
    new.quiesce()
    assert new.turns() == []
    push(old, remote)
    pull(new, remote)
    assert_one_cycle_does_it_once(new, repo, issue, "pulled")
    repo.pulls[0].comment("$ echo Heard.")
    new.poll()
    assert replies(repo.pulls[0])[-1] == "Heard."


def test_a_copy_of_the_whole_root_replaces_its_foreign_session(old, make_loop, repo, issue):
    leave_input(old, issue, repo.pulls[0], "copied")
    new = make_loop("new")
    subprocess.run(["cp", "-a", old.root, new.root], check=True)
    shutil.rmtree(old.root)
    assert_one_cycle_does_it_once(new, repo, issue, "copied")
    assert new.log("session.opened")[-1]["reason"] == "foreign-replaced"
    assert new.turns()[0]["session_id"] != old.turns()[0]["session_id"]


def test_a_record_that_is_overwritten_in_place_is_noticed(old, make_loop, repo, issue):
    new = make_loop("new")
    shutil.copytree(old.root / "portable", new.root / "portable")
    new.quiesce()
    assert new.turns() == [] and len(new.log("session.opened")) == 1
    leave_input(old, issue, repo.pulls[0], "over")
    stamp = (new.root / "portable").stat().st_ctime_ns
    shutil.copy2(old.record_path(issue), new.record_path(issue))
    assert (new.root / "portable").stat().st_ctime_ns == stamp
    assert_one_cycle_does_it_once(new, repo, issue, "over")


def test_among_many_records_an_overwrite_is_noticed_within_ten_minutes(loop, running):
    for number in range(1, 300):
        (loop.root / f"portable/github-octo-other-{number}.json").write_text(
            f'{{"ref": "github:octo/other#{number}"}}'
        )
    loop.quiesce()
    record = loop.record(running)
    record["poll"]["pending"] = ["resume:elsewhere"]
    loop.record_path(running).write_text(json.dumps(record))
    census = json.loads((path := loop.root / "local/census.json").read_text())
    path.write_text(json.dumps(census | {"lookedAt": census["lookedAt"] - 600 * 10**9}))
    loop.poll()
    assert len(loop.turns()) == 2


def test_a_carried_start_is_worked_once_its_repository_is_configured(loop, make_loop, hub, issue):
    issue.comment("the-loop do")
    loop.route()
    hub.add_repo("octo/other")
    new = make_loop("new", repositories=["octo/other"])
    shutil.copytree(loop.root / "portable", new.root / "portable")
    new.quiesce()
    new.configure(repositories=["octo/other", "octo/repo"])
    new.poll()
    assert len(new.turns(issue)) == 1


def test_what_was_stopped_or_ended_stays_so_on_the_next_machine(loop, make_loop, hub, repo):
    stopped, ended = issues = [repo.open_issue(title, labels=[LABEL]) for title in "ab"]
    for each in issues:
        each.comment("the-loop do")
    loop.poll()
    hub.advance(2)
    stopped.comment("the-loop stop")
    ended.close()
    loop.poll()
    ended.reopen()
    new = make_loop("new")
    shutil.copytree(loop.root / "portable", new.root / "portable")
    new.quiesce()
    assert new.turns() == [] and [new.record(each) for each in issues] == [
        loop.record(each) for each in issues
    ]


def test_two_machines_that_work_different_items_merge_without_conflict(make_loop, remote, tmp_path, repo):
    a = make_loop("a", instance={"name": "a", "scope": {"mode": "addressed"}})
    track(a)
    a.root.mkdir()
    push(a, remote)
    git(tmp_path, "clone", remote, "b")
    b = make_loop("b", instance={"name": "b", "scope": {"mode": "addressed"}})
    issues = {name: repo.open_issue(name, labels=[LABEL]) for name in "ab"}
    for words in ("Before any start.\n\n", "the-loop do instance:{}", "More."):
        for name, issue in issues.items():
            issue.comment(words.format(name))
        a.poll(), b.poll()
        if "Before" not in words:
            push(a, remote)
            commit(b)
            pull(b, remote)
            git(b.folder, "push", remote, "main")
            pull(a, remote)
    for loop, issue in zip((a, b), issues.values(), strict=True):
        loop.quiesce()
        assert len(loop.turns()) == len(loop.turns(issue)) == 2
        assert git(loop.folder, "status", "--porcelain", "state") == ""
