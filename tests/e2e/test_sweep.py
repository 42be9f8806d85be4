"""The clocks stay on this machine, and the sweep finds what the lists do not show."""

import json
import re

import pytest

from tests.support.loop import LABEL

HOUR, DAY = 3601, 86401


def clocks(loop):
    return json.loads((loop.root / "local/poll-clocks.json").read_text())


def swept(loop, hub, code=0):
    """The items that one cycle asks about, each with the answer."""
    hub.requests.clear()
    loop.poll(code=code)
    asked = ((re.search(r"/issues/(\d+)$", each.path), each.status) for each in hub.requests)
    return {int(match[1]): status for match, status in asked if match}


def test_a_running_item_is_asked_about_hourly_and_any_other_daily_for_free(loop, hub, repo, running):
    repo.open_issue("Armed", labels=[LABEL]).comment("A note.")
    repo.open_issue("Not watched")
    loop.quiesce()
    record = loop.record_path(running).stat()
    hub.advance(HOUR)
    swept(loop, hub)  # our own replies have changed it since it was last read whole
    hub.advance(HOUR - 100)
    assert swept(loop, hub) == {}
    hub.advance(100)
    before = clocks(loop)[loop.ref(running)]
    assert swept(loop, hub) == {1: 304} and swept(loop, hub) == {}
    after = clocks(loop)[loop.ref(running)]
    assert (
        after["closureCheckedAt"] > before["closureCheckedAt"]
        and after["lastPolledAt"] == before["lastPolledAt"]
    )
    hub.advance(DAY)
    assert swept(loop, hub) == {1: 304, 2: 304}
    assert loop.record_path(running).stat().st_mtime_ns == record.st_mtime_ns


def test_twenty_are_asked_about_in_a_cycle_and_the_longest_absent_first(loop, hub, repo):
    issues = [repo.open_issue(f"Item {number}", labels=[LABEL]) for number in range(30)]
    loop.quiesce()
    hub.advance(2000)
    repo.open_issue("Unrelated")
    loop.quiesce()
    for issue in issues[:10]:
        issue.comment("A note.")
    loop.quiesce()
    hub.advance(2 * DAY)
    assert set(swept(loop, hub)) == set(range(11, 31))
    assert set(swept(loop, hub)) == set(range(1, 11)) and swept(loop, hub) == {}


def test_it_finds_what_was_closed_deleted_transferred_or_never_listed(loop, hub, repo):
    closed, deleted, moved, missed = issues = [repo.open_issue(title, labels=[LABEL]) for title in "abcd"]
    for issue in issues:
        issue.comment("the-loop do")
    loop.quiesce()
    hub.advance(2000)
    repo.open_issue("Unrelated")
    loop.quiesce()
    listed_at = closed.listed_at
    closed.close(at=listed_at)  # too far back for the lists
    deleted.delete()
    moved.transfer(hub.add_repo("octo/other"))
    missed.comment("Never listed.", lag=10 * DAY)
    loop.quiesce()
    assert loop.log("poll.item_ended") == [] and len(loop.turns()) == 4
    hub.advance(HOUR)
    loop.quiesce()
    assert [loop.record(each).get("ended", {}).get("reason") for each in issues] == [
        "closed",
        "gone",
        "gone",
        None,
    ]
    assert "".join(loop.prompts()).count("Never listed.") == 1
    assert list(clocks(loop)) == [loop.ref(missed)] and not loop.checkout(deleted).exists()


@pytest.mark.parametrize("status", [404, 502])
def test_an_item_that_cannot_be_reached_is_not_closed(loop, hub, running, status):
    loop.quiesce()
    fault = hub.fail("GET", r"/issues/1(/|$)", status=status, times=None)
    running.comment("Said meanwhile.", lag=10 * DAY)
    hub.advance(HOUR)
    assert swept(loop, hub, code=1) == {1: status} and "ended" not in loop.record(running)
    fault.times = 0
    hub.advance(HOUR)
    loop.poll()
    assert "Said meanwhile." in loop.prompts()[1]


@pytest.mark.parametrize("damage", [None, "{"])
def test_lost_clocks_cost_a_question_and_never_a_redelivery(loop, hub, running, damage):
    running.comment("Once.")
    running.unlabel(LABEL)
    loop.quiesce()
    record, path = loop.record(running), loop.root / "local/poll-clocks.json"
    path.write_text(damage) if damage else path.unlink()
    assert swept(loop, hub) == {1: 200} and clocks(loop)[loop.ref(running)]["running"]
    assert swept(loop, hub) == {} and len(loop.turns()) == 2 and loop.record(running) == record
