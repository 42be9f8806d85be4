"""One start has one agent, however many instances take it."""

import shutil
import threading

import pytest

from tests.support.loop import replies, status


@pytest.fixture
def pair(make_loop):
    return make_loop("a"), make_loop("b")


def turns(loops):
    return [len(loop.turns()) for loop in loops]


def test_the_later_instance_lets_go_and_writes_no_comment(hub, issue, pair):
    issue.comment("the-loop do")
    pair[0].poll()
    hub.requests.clear()
    pair[1].poll()
    assert [each.path for each in hub.requests if each.method != "GET" and "comments" in each.path] in (
        [],
        [f"/repos/octo/repo/issues/comments/{issue.comments[0].id}/reactions"],
    )
    issue.comment("$ echo Again.")
    for loop in reversed(pair):
        loop.poll()
    assert turns(pair) == [2, 0]
    assert replies(issue) == ["Done.", "Again."]
    assert len(pair[1].log("poll.item_let_go")) == 1


@pytest.mark.parametrize("accounts", [("alice", "alice"), ("bot-a", "bot-b")])
def test_of_two_claims_at_once_the_earlier_wins_and_the_other_is_deleted(hub, issue, pair, accounts):
    for loop, account in zip(pair, accounts, strict=True):
        loop.env["GH_TOKEN"] = f"token-of-{loop.folder.name}"
        hub.other_tokens[loop.env["GH_TOKEN"]] = account
    both, claims = threading.Barrier(2, timeout=120), []

    def meet(request, when):
        if when == "before" and request.method == "POST" and b"the-loop:claim" in request.body:
            claims.append(request)
            both.wait()

    hub.on_request = meet
    issue.comment("the-loop do")
    for polling in [loop.start("poll-once", "--wait", "--quiet") for loop in pair]:
        assert polling.communicate(timeout=240) == ("", "")
    assert len(claims) == 2
    assert sorted(turns(pair)) == [0, 1]
    assert replies(issue) == ["Done."]
    assert "1 turn" in status(issue)


def test_a_new_start_is_claimed_afresh_and_the_thread_keeps_one_status_comment(issue, pair):
    a, b = pair
    for body, first, second in (("the-loop do", a, b), ("the-loop stop", a, b), ("the-loop do", b, a)):
        issue.comment(body)
        first.poll()
        second.poll()
    issue.comment("Go on.")
    for loop in pair:
        loop.poll()
    assert turns(pair) == [1, 2]
    assert "2 turns" in status(issue)


def test_an_outsiders_claim_counts_for_nothing(hub, loop, issue):
    issue.comment(
        "<!-- the-loop:status -->\n<!-- the-loop:claim 9999999999-1 0123456789abcdef -->", "mallory"
    )
    issue.comment("the-loop do")
    loop.poll()
    assert replies(issue) == ["Done."]


def test_no_turn_begins_until_the_claim_is_posted(hub, loop, issue):
    issue.comment("the-loop do")
    fault = hub.fail("POST", r"/issues/1/comments", status=503, times=None)
    loop.poll(code=1)
    assert loop.turns() == []
    fault.times = 0
    loop.quiesce()
    assert replies(issue) == ["Done."]


def test_a_follow_up_comment_claims_nothing(hub, loop, running):
    loop.quiesce()
    hub.requests.clear()
    running.comment("And then?")
    loop.poll()
    asked = [each.method for each in hub.requests if each.path.endswith("/issues/1/comments")]
    assert asked == ["POST"]


def test_the_instance_that_lost_goes_on_once_it_is_given_the_record(issue, pair):
    a, b = pair
    issue.comment("the-loop do")
    for loop in pair:
        loop.poll()
    issue.comment("$ echo Said in between.")
    b.poll()
    shutil.copy(a.record_path(issue), b.record_path(issue))
    b.quiesce()
    assert replies(issue) == ["Done.", "Said in between."]
    assert "the-loop:claim" in status(issue)


def test_a_start_from_the_command_line_takes_an_item_whose_claim_was_lost(issue, pair):
    issue.comment("the-loop do")
    for loop in pair:
        loop.poll()
    pair[1].run("sessions", "do", issue.number)
    pair[1].poll()
    assert turns(pair) == [1, 1]
