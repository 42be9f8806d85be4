"""Writes that the forge refuses for a while, and what the thread is told of a long wait."""

import json

import pytest

from tests.faults.machine import assert_no_post_is_doubled
from tests.support.loop import replies, status

MINUTE, HOUR = 61, 3601
COMMIT = "the-loop do\n$ touch a; git add a; git commit -qm Add; echo Added."
LOCKED = "Unable to create comment because issue is locked."


def refuse(hub, path, code, message, method="POST"):
    return hub.fail(method, path, code, times=None, body=json.dumps({"message": message}).encode())


def is_healthy(machine):
    return json.loads(machine.launch("status", "--json").wait())["healthy"]


def cycles(machine, count, seconds):
    for _ in range(count):
        machine.let_pass(seconds)
        machine.cycle()


def notices(issue):
    return [reply for reply in replies(issue) if "held up since" in reply]


@pytest.fixture
def running(machine, issue):
    issue.comment("the-loop do")
    machine.cycle()
    return issue


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (403, "The organization has an IP allow list enabled"),
        (422, "Could not resolve to a node"),
        (404, "Not Found"),
    ],
)
def test_a_doubtful_refusal_parks_nothing_and_all_is_sent_once_it_passes(
    machine, hub, repo, issue, code, message
):
    fault = refuse(hub, "/repos/", code, message)
    issue.comment(COMMIT)
    cycles(machine, 3, MINUTE)
    assert not machine.log("outbox.parked")
    fault.times = 0
    machine.cycle()
    machine.assert_at_rest()
    assert len(repo.pulls) == 1
    assert [reply.split("\n")[0] for reply in replies(issue)] == ["Added."]


def test_parked_replies_are_sent_by_themselves_and_in_order(machine, hub, running):
    fault = refuse(hub, "/issues/1/comments$", 403, LOCKED)
    for word in ("One", "Two"):
        running.comment(f"$ echo {word}.")
        cycles(machine, 1, HOUR)
    assert len([*machine.root.glob("local/parked/*")]) == 2
    assert not is_healthy(machine)
    fault.times = 0
    cycles(machine, 1, 15 * MINUTE)
    assert replies(running) == ["Done.", "One.", "Two."]
    assert is_healthy(machine)


def test_a_new_reply_does_not_overtake_a_parked_one_that_could_be_sent(machine, hub, running):
    fault = refuse(hub, "/issues/1/comments$", 403, LOCKED)
    running.comment("$ echo One.")
    machine.cycle()
    fault.times = 0
    running.comment("$ echo Two.")
    machine.cycle()
    assert replies(running) == ["Done.", "One.", "Two."]


def test_a_refused_pull_request_is_opened_once_the_token_may(machine, hub, repo, issue):
    fault = refuse(hub, "/pulls$", 403, "Resource not accessible by personal access token")
    issue.comment(COMMIT)
    cycles(machine, 3, MINUTE)
    assert sum("refused to open" in reply for reply in replies(issue)) == 1
    fault.times = 0
    cycles(machine, 1, MINUTE)
    assert len(repo.pulls) == 1
    assert "refused" not in status(issue)


def test_a_parked_pull_request_is_not_opened_once_its_issue_is_closed(machine, hub, repo, issue):
    fault = refuse(hub, "/pulls$", 422, "Validation Failed")
    issue.comment(COMMIT)
    machine.cycle()
    issue.close()
    fault.times = 0
    machine.recover()
    machine.assert_at_rest()
    assert repo.pulls == []


def test_a_doubtful_refusal_holds_later_replies_back_for_an_hour_at_most(machine, hub, issue):
    refuse(hub, "/pulls$", 404, "Not Found")
    issue.comment(COMMIT)
    cycles(machine, 2, HOUR)
    assert any(reply.startswith("Added.") for reply in replies(issue))


def test_a_reaction_that_fails_holds_no_reply_back_and_is_tried_less_and_less(machine, hub, running):
    hub.fail("POST", "/reactions$", times=None)
    running.comment("$ echo Heard.")
    machine.cycle()
    assert replies(running) == ["Done.", "Heard."]
    cycles(machine, 1, HOUR)
    hub.requests.clear()
    cycles(machine, 2, MINUTE)
    assert not [request for request in hub.requests if request.method == "POST"]


@pytest.mark.parametrize(
    ("method", "path", "words"),
    [
        ("GET", "/info/refs", "git server"),
        ("POST", "/pulls$", "does not accept"),
        ("POST", "/graphql", "be read"),
    ],
)
def test_the_thread_is_told_once_of_a_long_wait_and_status_until_it_passes(
    machine, hub, running, method, path, words
):
    fault = hub.fail(method, path, 503, times=None)
    running.comment(COMMIT.partition("\n")[2])
    cycles(machine, 2, 5 * MINUTE)
    assert notices(running) == []
    cycles(machine, 4, 15 * MINUTE)
    (notice,) = notices(running)
    assert words in notice
    assert not is_healthy(machine)
    fault.times = 0
    cycles(machine, 2, 15 * MINUTE)
    assert replies(running)[-1].startswith("Added.")
    assert is_healthy(machine)
    assert_no_post_is_doubled(running)


def test_a_wait_that_is_over_before_it_can_be_told_of_is_not_told_of(machine, hub, running):
    fault = hub.fail("POST", "/issues/1/comments$", 503, times=None)
    running.comment("$ echo Late.")
    cycles(machine, 3, 15 * MINUTE)
    fault.times = 0
    cycles(machine, 1, 15 * MINUTE)
    machine.assert_at_rest()
    assert replies(running) == ["Done.", "Late."]


def test_the_thread_is_told_once_of_an_agent_that_stays_unavailable(machine, running):
    running.comment("$ exit 75")
    cycles(machine, 5, 15 * MINUTE)
    assert len(notices(running)) == 1
