"""`resume` pays for a turn only if the pause left the agent something to do."""

import json

import pytest

from tests.e2e.test_workflow import Flow
from tests.support.loop import eventually, replies, status


def say(loop, issue, *bodies):
    for body in bodies:
        issue.comment(body)
    loop.poll()


def test_resuming_an_idle_item_costs_no_turn(loop, running):
    say(loop, running, "the-loop pause")
    say(loop, running, "the-loop resume")
    assert len(loop.turns()) == 1
    assert "Waiting for you" in status(running)


def test_what_a_pause_held_back_gets_one_turn_after_it(loop, running):
    say(loop, running, "the-loop pause\n\nUse French.")
    say(loop, running, "the-loop resume")
    say(loop, running, "the-loop pause", "the-loop resume")
    assert ["Use French." in prompt for prompt in loop.prompts()] == [False, True]


def test_a_description_that_was_edited_during_the_pause_gets_a_turn(loop, running):
    say(loop, running, "the-loop pause")
    running.edit(body="Print it in French.")
    say(loop, running, "the-loop resume")
    assert "Print it in French." in loop.prompts()[1]


def test_a_start_that_was_paused_before_its_turn_runs_on_resume(loop, issue):
    say(loop, issue, "the-loop do", "the-loop pause")
    say(loop, issue, "the-loop resume")
    assert replies(issue) == ["Done."]


@pytest.mark.parametrize("resumed", ["during the turn", "after the turn"])
def test_a_turn_that_finishes_despite_the_pause_leaves_nothing_to_resume(loop, running, resumed):
    gate = loop.folder / "gate"
    running.comment(f"$ until [ -e {gate} ]; do sleep 0.05; done; echo Finished.")
    loop.poll(wait=False)
    eventually(lambda: len(loop.turns()) == 2)
    loop.run("sessions", "pause", running.number)
    if resumed == "during the turn":
        loop.run("sessions", "resume", running.number)
    gate.touch()
    eventually(lambda: "Finished." in replies(running))
    loop.run("sessions", "resume", running.number)
    loop.poll()
    assert len(loop.turns()) == 2


def test_a_pause_whose_record_does_not_say_what_it_held_back_resumes_with_a_turn(loop, running):
    say(loop, running, "the-loop pause")
    record = loop.record(running)
    del record["setAside"]
    loop.record_path(running).write_text(json.dumps(record))
    say(loop, running, "the-loop resume")
    assert len(loop.turns()) == 2


def test_a_question_during_a_pause_at_a_gate_is_answered_where_it_was_asked(loop, repo, issue):
    Flow(loop, repo, issue).begin(only=("design", "design-approval"))
    (pull,) = repo.pulls
    say(loop, issue, "the-loop pause")
    say(loop, pull, "Why this design?")
    assert replies(pull) == []
    say(loop, issue, "the-loop resume")
    assert any("Why this design?" in prompt for prompt in loop.prompts())
    assert len(replies(pull)) == 1
