"""What closing an item, and opening, closing or merging its pull request, does to its record."""

from datetime import timedelta

import pytest
from msgspec.structs import replace
from the_loop.model.events import GoneEvent, PullGoneEvent
from the_loop.model.forge_objects import Pull
from the_loop.model.outcomes import Notice
from the_loop.model.record import Described
from the_loop.model.workflow_position import ApprovalRequest, Position
from the_loop.rules.lifecycle import remember_described

from tests.support.conversation import BEGINNING, Conversation


@pytest.fixture
def talk():
    talk = Conversation()
    talk.say("the-loop do")
    talk.take_turn()
    return talk


def play(talk, story, *, in_one_cycle):
    """Each word is `close`, `reopen` or a command."""
    messages = []
    for word in story.split():
        if word == "close":
            talk.item = replace(talk.item, is_closed=True, closed_at=talk.tick(), updated_at=talk.now)
        elif word == "reopen":
            talk.item = replace(talk.item, is_closed=False, updated_at=talk.tick())
        else:
            messages.append(talk.write(f"the-loop {word}"))
        if not in_one_cycle:
            talk.hear(*messages)
    talk.hear(*messages)


@pytest.mark.parametrize("in_one_cycle", [False, True])
@pytest.mark.parametrize(
    ("story", "state"),
    [
        ("close", "ended"),
        ("close reopen", "ended"),
        ("close do", "ended"),
        ("close reopen resume", "ended"),
        ("close reopen do", "running"),
        ("close reopen do close", "ended"),
        ("close reopen do close reopen", "ended"),
        ("pause close reopen resume", "ended"),
        ("stop close", "ended"),
        ("stop do close", "ended"),
    ],
)
def test_a_closure_ends_the_item_until_a_new_start_however_the_cycles_fall(talk, story, state, in_one_cycle):
    play(talk, story, in_one_cycle=in_one_cycle)
    assert talk.state == state
    assert bool(talk.record.pending) == (state == "running")


def test_a_start_in_the_second_of_the_closure_and_reopening_stands(talk):
    start = talk.write("the-loop do")
    talk.item = replace(talk.item, closed_at=start.created_at, updated_at=start.created_at)
    talk.hear(start)
    talk.hear()
    assert talk.state == "running"


@pytest.mark.parametrize("reason", ["closed", "merged", "gone"])
def test_an_ending_is_recorded_once_with_its_reason_and_settles_waiting_input(talk, reason):
    talk.say("One more thing.")
    talk.set_record(notice=Notice.PULL_REFUSED)
    if reason == "merged":
        talk.item = replace(talk.item, is_pull=True, pull=Pull("fix", "a" * 40, "main", merged=True))
    if reason == "gone":
        talk.hear(also=[GoneEvent(talk.update.ref, talk.tick())])
    else:
        talk.close()
    assert talk.logged("poll.item_ended") == [reason] == [talk.record.ended.reason]
    assert (talk.record.pending, talk.record.notice) == ((), None)
    assert talk.update.outcomes[talk.messages[-1].id] == "awaiting-start"
    talk.hear()
    assert talk.logged("poll.item_ended") == []


def test_an_item_that_was_never_commanded_neither_ends_nor_gains_a_pull_request():
    talk = Conversation()
    talk.change_pull("open")
    talk.close()
    assert talk.state == "new" and not talk.record.pull_requests


def test_an_older_report_on_the_item_is_ignored(talk):
    talk.change_item(title="New")
    talk.item = replace(talk.item, title="Old", is_closed=True, updated_at=BEGINNING)
    talk.hear()
    assert (talk.state, talk.update.item.title) == ("running", "New")


@pytest.mark.parametrize(
    ("reports", "state", "last_sha"),
    [
        (["open"], "open", None),
        (["open", "closed"], "closed", "1"),
        (["open", "closed", "closed"], "closed", "1"),
        (["open", "closed", "open"], "open", None),
        (["open", "merged"], "merged", "1"),
        (["merged", "open"], "merged", "0"),
        (["merged", "closed"], "merged", "0"),
    ],
)
def test_a_pull_request_follows_the_forge_but_a_merge_is_final(talk, reports, state, last_sha):
    for number, report in enumerate(reports):
        talk.change_pull(report, sha=str(number))
    (link,) = talk.record.pull_requests
    assert (link.state, link.last_sha, talk.state) == (state, last_sha, "running")


def test_a_pull_request_follows_a_change_of_its_base(talk):
    talk.change_pull("open")
    talk.change_pull("open", base="next")
    assert talk.record.open_pull.base == "next"


@pytest.mark.parametrize(("deleted", "states"), [(2, ["merged", "open"]), (3, ["merged", "closed"])])
def test_only_the_open_pull_request_s_deletion_counts_as_its_closure(talk, deleted, states):
    talk.change_pull("merged", number=2)
    talk.change_pull("open", number=3)
    talk.hear(also=[PullGoneEvent(talk.update.ref, deleted)])
    assert [link.state for link in talk.record.pull_requests] == states


@pytest.mark.parametrize(
    ("notice", "left"), [(Notice.PULL_REFUSED, None), (Notice.FIX_LIMIT, Notice.FIX_LIMIT)]
)
def test_an_opened_pull_request_clears_only_the_notice_that_it_was_refused(talk, notice, left):
    talk.set_record(notice=notice)
    talk.change_pull("open")
    assert talk.record.notice is left


ASKED = ApprovalRequest(BEGINNING, "key", "a" * 40, "digest")
AT_LAST_GATE = Position("full", "needs-review", "waiting", ends_at="complete", request=ASKED)


@pytest.mark.parametrize(
    ("position", "report", "node"),
    [
        (AT_LAST_GATE, "merged", "complete"),
        (AT_LAST_GATE, "closed", "needs-review"),
        (replace(AT_LAST_GATE, request=None), "merged", "needs-review"),
        (Position("full", "design-approval", "waiting", request=ASKED), "merged", "design-approval"),
    ],
)
def test_a_merge_passes_the_last_gate_and_no_other(talk, position, report, node):
    talk.change_pull("open")
    talk.set_record(graph=position)
    talk.say("the-loop execute")
    talk.change_pull(report)
    now, is_done = talk.record.graph, node == "complete"
    assert (now.node, now.status == "done", not talk.record.pending) == (node, is_done, is_done)
    assert now.approvals == ({"needs-review": "digest"} if is_done else {})


@pytest.mark.parametrize(
    ("before", "now", "is_logged"),
    [
        ((), {"labels": ("go",)}, True),
        (("go",), {"labels": ("go", "bug")}, False),
        ((), {"labels": ("bug",)}, False),
        ((), {"labels": ("go",), "is_closed": True}, False),
    ],
)
def test_the_label_s_arrival_on_an_open_item_is_logged_once(talk, before, now, is_logged):
    talk.change_item(labels=before)
    talk.change_item(**now)
    assert talk.logged("poll.item_armed") == ["labelled"] * is_logged


@pytest.mark.parametrize("has_time", [False, True])
def test_a_closed_item_ends_though_this_machine_s_clock_was_ahead_at_the_last_command(talk, has_time):
    talk.set_record(control=replace(talk.record.control, requested_at=talk.now + timedelta(hours=1)))
    talk.change_item(is_closed=True, closed_at=talk.tick() if has_time else None)
    assert talk.state == "ended"


@pytest.mark.parametrize("reopened", [False, True])
def test_a_command_from_before_the_closure_is_obeyed_first(talk, reopened):
    play(talk, "pause close" + " reopen" * reopened, in_one_cycle=True)
    assert (talk.record.control.command, talk.state) == ("pause", "ended")


def test_another_instance_s_item_is_left_alone(talk):
    talk.change_pull("open")
    talk.set_record(control=replace(talk.record.control, instance="other"))
    record = talk.record
    talk.hear(also=[PullGoneEvent(talk.update.ref, 2)])
    talk.change_pull("merged")
    talk.close()
    assert talk.record == record


def test_what_was_written_to_a_pull_request_is_remembered_for_it_alone_and_through_reports(talk):
    talk.change_pull("closed", number=2)
    talk.change_pull("open", number=3)
    remember_described(talk.update, 3, Described(title="ours"))
    talk.change_pull("open", number=3)
    assert [link.described == Described(title="ours") for link in talk.record.pull_requests] == [False, True]
