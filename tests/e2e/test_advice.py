"""The status comment, the label and the replies agree with where an item stands."""

import pytest

from tests.support.advice import Advice
from tests.support.loop import replies, status


def follow_the_advice(loop, issue):
    issue.comment(Advice(status(issue)).commands[0])
    loop.poll()


def phase_labels(issue):
    return [label for label in issue.labels if label.startswith("loop:")]


def test_the_advice_on_a_failed_item_retries_it_in_its_own_mode(loop, issue):
    mended = loop.folder / "mended"
    loop.configure(polling={"maxRetries": 1})
    issue.comment(f"the-loop do\n$ test -e {mended}; echo Mended.")
    loop.poll(code=None)
    assert "**Failed.**" in status(issue)
    assert Advice(replies(issue)[0]).commands == ["the-loop do"]
    mended.touch()
    follow_the_advice(loop, issue)
    assert replies(issue)[-1] == "Mended."


def test_an_item_has_not_failed_once_a_later_turn_succeeds(loop, running):
    loop.configure(polling={"maxRetries": 1})
    running.comment("$ false")
    loop.poll(code=None)
    running.comment("$ echo Fine.")
    loop.poll()
    assert "**Waiting for you.**" in status(running)
    assert "An earlier comment was given up" in status(running)
    assert "Failed" not in loop.run("status", "--json").stdout


def test_a_reopened_item_says_so_and_its_advice_goes_on(loop, hub, running):
    hub.advance(2)
    running.close()
    loop.quiesce()
    hub.advance(2)
    running.reopen()
    loop.quiesce()
    assert "**Reopened.**" in status(running)
    follow_the_advice(loop, running)
    assert len(loop.turns()) == 2


def test_a_stop_at_a_gate_takes_the_phase_label_and_the_advice_leads_back_to_the_gate(loop, issue):
    for command in ("start", "stop"):
        issue.comment(f"the-loop {command}")
        loop.poll()
    assert phase_labels(issue) == []
    follow_the_advice(loop, issue)
    assert phase_labels(issue) == ["loop:phase-selection"]
    assert loop.turns() == []


def test_an_execute_that_comes_too_early_or_twice_gets_no_false_reply(loop, hub, issue):
    issue.comment("the-loop contribute")
    issue.comment("the-loop execute")
    loop.poll()
    early, checklist = replies(issue)
    assert early.endswith("when you wrote that. Say it again once you are asked to.")
    assert "Which phases" in checklist
    hub.advance(2)
    issue.comment("the-loop execute")
    issue.comment("the-loop execute")
    loop.poll()
    chosen, goal = replies(issue)[2:]
    assert chosen.startswith("The phases") and "What is the goal?" in goal


def test_an_answer_after_a_long_log_is_posted(loop, running):
    running.comment("$ yes '<log> line' | head -20000; echo The answer.")
    loop.poll()
    assert replies(running)[-1].endswith("The answer.")


@pytest.mark.parametrize(("path", "code"), [("receive-pack$", 413), ("/pulls$", 422)])
def test_a_comment_tries_a_refused_push_or_pull_request_again(loop, hub, repo, issue, path, code):
    fault = hub.fail("POST", path, code, times=None)
    issue.comment("the-loop do\n$ touch a; git add a; git commit -qm Add")
    loop.poll(code=None)
    assert "Comment to try again." in status(issue)
    fault.times = 0
    issue.comment("Once more.")
    loop.poll(code=None)
    assert len(repo.pulls) == 1
    assert "**Waiting for review.**" in status(issue)
