"""A ticket on one system and its code on another. PROJ-1 and pull request 1 share a number on purpose."""

import json
import re

import pytest

from tests.support.board import Board, BoardLoop
from tests.support.loop import replies
from tests.support.workflow_agent import STEPS

KEY = "PROJ-1"
COMMIT = "git add --all; git commit -qm Design"
WORK = "the-loop do\n$ echo hello > greeting.txt; echo I added it."


@pytest.fixture
def board(hub):
    with Board(hub.stamp) as board:
        board.open_ticket(KEY, "Greet the user", "Print a greeting.")
        yield board


@pytest.fixture
def loop(tmp_path, hub, repo, board):
    loop = BoardLoop(tmp_path / "loop", hub, board)
    yield loop
    loop.close()


@pytest.fixture
def pull(loop, repo, board):
    board.comment(KEY, WORK, "u-1")
    loop.poll()
    (pull,) = repo.pulls
    return pull


def posts(board):
    """The status comment, and the others."""
    status, *rest = (each["body"] for each in board.ticket(KEY)["comments"] if each["author"] == "robot")
    return status, [body.partition("\n")[2] for body in rest]


def test_from_a_start_on_the_ticket_to_a_merge(hub, repo, board, loop, pull):
    assert (pull.number, pull.branch, pull.body) == (1, "the-loop/PROJ-1", "I added it.\n\nCloses PROJ-1")
    assert repo.git("show", "the-loop/PROJ-1:greeting.txt").strip() == "hello"
    assert "Print a greeting." in loop.prompts(KEY)[0]
    assert board.ticket(KEY)["comments"][0]["seen"]
    assert loop.record(KEY)["pullRequests"][0]["url"] in posts(board)[0]

    # The forge's alice is nobody on the board, and the board's u-1 nobody on the forge.
    board.comment(KEY, "$ echo Obeyed a stranger.", "alice")
    pull.comment("the-loop stop", author="u-1")
    board.comment(KEY, "$ echo world >> greeting.txt; echo Longer now.", "u-1")
    loop.poll()
    assert repo.git("show", "the-loop/PROJ-1:greeting.txt").split() == ["hello", "world"]

    pull.review("$ echo Reviewed.", state="CHANGES_REQUESTED", notes=[("greeting.txt", 1, "Why hello?")])
    loop.poll()
    assert "Why hello?" in loop.prompts(KEY)[2]

    repo.check_run(repo.git("rev-parse", pull.branch).strip(), "tests", "failure", log="greeting is too long")
    loop.route()  # the stream between the stages holds such items too
    loop.poll()
    assert "greeting is too long" in loop.prompts(KEY)[3]

    assert len(loop.turns()) == len(loop.turns(KEY)) == loop.record(KEY)["turns"] == 4
    assert all(text in loop.prompts(KEY)[3] for text in ("echo hello", "echo world", "Why hello?"))
    assert posts(board)[1] == ["I added it.", "Longer now."]
    refusal, *answers = replies(pull)
    assert refusal.startswith("`u-1` is not in") and answers == ["Reviewed.", "Done."]

    pull.merge()
    loop.poll()
    assert loop.record(KEY)["ended"]["reason"] == "merged"
    assert not loop.checkout(KEY).exists()
    assert [path.name for path in (loop.root / "portable").iterdir()] == ["board-proj-1.json"]
    loop.run("validate-state")

    hub.advance(600)
    loop.quiesce()
    assert loop.poll()["requests"] == 4  # three for the repository and one for the project

    board.comment(KEY, "the-loop do\n$ echo again > more.txt", "u-1")
    loop.poll()
    assert repo.pulls[1].branch == "the-loop/PROJ-1-2" and "ended" not in loop.record(KEY)


def test_the_workflow_keeps_its_checklist_and_its_label_on_the_ticket(hub, board, loop):
    design = STEPS["design"][0].replace("$spec", "docs/specs/PROJ-1")
    loop.configure(agent={"command": ["sh", "-c", f"mkdir -p docs/specs/PROJ-1; {design}; {COMMIT}"]})
    board.comment(KEY, "the-loop start", "u-1")
    loop.poll()
    (checklist,) = [each for each in board.ticket(KEY)["comments"] if "Which phases" in each["body"]]
    checklist["body"] = re.sub(r"\[x\] (?!`design)", "[ ] ", checklist["body"])
    board.comment(KEY, "the-loop execute", "u-1")
    loop.poll()
    assert "loop:design-approval" in board.ticket(KEY)["labels"]
    assert re.search(rf"{hub.origin}/octo/repo/blob/\w+/docs/specs/PROJ-1/design.md", posts(board)[1][-1])


def test_an_issue_with_the_tickets_number_is_another_item(repo, board, loop, issue):
    issue.comment("the-loop do\n$ echo one > one.txt; echo For the issue.")
    board.comment(KEY, WORK, "u-1")
    loop.poll()
    assert (replies(issue), posts(board)[1]) == (["For the issue."], ["I added it."])

    next(pull for pull in repo.pulls if pull.branch == "the-loop/PROJ-1").merge()
    loop.poll()
    rows = loop.run("status").stdout
    assert issue.state == "open" and "#1" in rows and loop.record(KEY)["ended"]
    assert KEY in loop.run("sessions", "show", "proj-1").stdout


def test_what_is_said_on_both_while_the_tracker_is_down_is_heard_once(board, loop, pull):
    board.is_down = True
    pull.comment("$ echo On the pull request.")
    board.comment(KEY, "$ echo On the ticket.", "u-1")
    assert "PROJ: the board answered 503" in loop.poll(code=1)["errors"]
    board.is_down = False
    loop.quiesce()
    new = "".join(prompt.rpartition("## New for this turn")[2] for prompt in loop.prompts(KEY)[1:])
    assert (new.count("On the pull request."), new.count("On the ticket.")) == (1, 1)


def test_the_work_follows_a_renamed_repository_but_not_a_new_mapping(hub, repo, board, loop, pull):
    hub.add_repo("octo/other", files={"README.md": "# Other\n"})
    projects = {"projects": {"PROJ": "octo/other"}}
    loop.configure(repositories=["octo/repo", "octo/other"], tracker=projects)
    board.comment(KEY, "$ echo more >> greeting.txt", "u-1")
    assert "its work is in octo/repo" in " ".join(loop.poll(code=1)["errors"])
    assert len(loop.turns()) == 1

    repo.rename("octo/renamed")
    loop.configure(repositories=["octo/renamed"], tracker={"projects": {"PROJ": "octo/renamed"}})
    loop.poll(code=None)
    loop.quiesce()
    assert repo.git("show", "the-loop/PROJ-1:greeting.txt").split() == ["hello", "more"]
    assert len(repo.pulls) == 1 and loop.record(KEY)["repo"] == "octo/renamed"


def test_a_collaborator_is_added_on_one_system_only(board, loop, pull):
    board.comment(KEY, "the-loop add-collaborator @bob", "u-1")
    loop.poll()
    pull.comment("$ echo For the stranger.", author="bob")
    board.comment(KEY, "$ echo For the colleague.", "bob")
    board.comment(KEY, "the-loop stop", "bob")
    loop.poll()
    assert "For the stranger." not in "".join(loop.prompts(KEY))
    assert "For the colleague." in posts(board)[1]
    assert any("only those in `tracker.authorizedUsers`" in post for post in posts(board)[1])


def test_a_comments_number_is_of_the_system_that_the_ref_names(board, loop, pull):
    number = board.ticket(KEY)["comments"][0]["id"]
    settled = loop.run("settle-comment", "--ref", KEY, "--comment", number).stdout
    assert json.loads(settled)["commentId"] == f"board-{number}"
    refusal = loop.run("settle-comment", "--ref", "octo/repo#1", "--comment", number, code=2).stderr
    assert f"has no comment {number}" in refusal


def test_doctor_tries_the_tracker(loop):
    def finding():
        findings = json.loads(loop.run("doctor", "--no-cron", code=None).stdout)["findings"]
        return next((each["result"], each["detail"]) for each in findings if each["check"] == "tracker")

    assert finding() == ("ok", "board:robot")
    loop.configure(tracker={"kind": "other"})
    result, detail = finding()
    assert result == "failed" and "no installed package provides" in detail


def test_the_private_codes_uploads_are_fetched_for_its_pull_request_but_not_for_the_ticket(
    hub, repo, board, loop, pull
):
    board.comment(KEY, hub.upload(repo, "ticket.log", b""), "u-1")
    pull.comment(hub.upload(repo, "pull.log", b""))
    loop.poll()
    assert [path.name for path in loop.root.glob("local/attachments/*/*/*")] == ["pull.log"]
    assert "ticket.log`: the forge does not have it, or it was not attached here" in loop.prompts(KEY)[-1]
