"""A repository or a user leaves the config while work is queued or running; a checkout stalls its release."""

import os

import pytest

from tests.support.loop import LABEL, eventually, replies

COMMIT_AND_HANG = "$ touch a; git add a; git commit -qm Add; touch .git/ready; exec sleep 1000"


@pytest.fixture
def loop(make_loop):
    return make_loop(routing={"authorizedUsers": ["alice", "bob"]})


def hang(loop, issue):
    loop.poll(wait=False)
    eventually((loop.checkout(issue) / ".git/ready").exists)


def wait_for_turns(loop):
    eventually(lambda: not loop.processes("run-turn"))


def remove_bob(loop):
    loop.configure(routing={"authorizedUsers": ["alice"]})


def test_removing_the_repository_ends_its_turn_and_nothing_more_runs_or_is_sent(loop, hub, repo, running):
    running.comment(COMMIT_AND_HANG)
    hang(loop, running)
    running.comment("Queued.")
    loop.route()
    hub.add_repo("octo/other")
    hub.requests.clear()
    loop.configure(repositories=["octo/other"])
    wait_for_turns(loop)
    loop.poll()
    assert [line["reason"] for line in loop.log("turn.ended")] == ["answered", "stopped"]
    assert [request.path for request in hub.requests if "octo/repo" in request.path] == []
    assert list(repo.branches) == ["main"]


def test_a_config_that_is_half_edited_ends_no_turn(loop, running):
    running.comment("$ touch .git/ready; until [ -e .git/go ]; do sleep 0.1; done; echo Finished.")
    hang(loop, running)
    loop.config.write_text("repositories: [")
    (loop.checkout(running) / ".git/go").touch()
    wait_for_turns(loop)
    assert replies(running) == ["Done.", "Finished."]


def test_a_removed_users_queued_comment_reaches_no_agent(loop, running):
    bobs = running.comment("From Bob.", author="bob")
    running.comment("From Alice.")
    loop.route()
    remove_bob(loop)
    loop.poll()
    assert loop.outcomes(bobs) == ["access-revoked"]
    assert "From Alice." in loop.prompts()[1]
    assert "From Bob." not in loop.prompts()[1]


def test_the_turn_on_a_removed_users_comment_ends_and_the_rest_of_its_input_gets_another(loop, running):
    running.comment("$ echo For Alice.")
    running.comment("$ touch .git/ready; exec sleep 1000", author="bob")
    hang(loop, running)
    remove_bob(loop)
    wait_for_turns(loop)
    assert [line["reason"] for line in loop.log("turn.ended")] == ["answered", "stopped", "answered"]
    assert replies(running) == ["Done.", "For Alice."]


@pytest.mark.parametrize("is_running", [False, True])
def test_a_removed_users_start_is_stopped_and_another_user_can_start_again(loop, repo, issue, is_running):
    issue.comment(f"the-loop do\n{COMMIT_AND_HANG}", author="bob")
    hang(loop, issue) if is_running else loop.route()
    remove_bob(loop)
    loop.poll()
    assert len(loop.turns()) == is_running
    assert repo.pulls == []
    assert "no longer authorized" in replies(issue)[0]
    issue.comment("the-loop do")
    loop.poll()
    assert replies(issue)[1].startswith("Done.")


def test_a_checkout_that_stalls_its_release_holds_up_no_cycle(loop, repo, running):
    os.mkfifo(fifo := loop.checkout(running) / ".gitignore")
    running.close()
    assert [each["action"] for each in loop.poll(wait=False)["actions"]] == ["releasing"]
    other = repo.open_issue("Other", labels=[LABEL])
    other.comment("the-loop do")
    assert not loop.poll(wait=False)["alreadyRunning"]
    eventually(lambda: replies(other) == ["Done."])
    assert fifo.exists()
