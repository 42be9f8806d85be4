"""What each command does to an item in each state."""

from datetime import timedelta

import pytest
from msgspec.structs import replace
from the_loop.model.forge_objects import Edit, Pull
from the_loop.model.record import HeldPush
from the_loop.model.workflow_position import Position
from the_loop.rules.apply_command import CommandRequest, apply_command
from the_loop.rules.instance_scope import Instance, Mode
from the_loop.text.keywords import Command

from tests.support.conversation import Conversation

WAYS = {
    "new": (),
    "running": ("do",),
    "paused": ("do", "pause"),
    "stopped": ("do", "stop"),
}


def after(*commands, **policy):
    """An item that has been read, was given these commands, and has no input left."""
    talk = Conversation(**policy)
    talk.hear()
    for command in commands:
        talk.say(f"the-loop {command}")
        talk.take_turn()
    return talk


def refusal(talk, command):
    """Why the command was refused, or None. A refusal gets one reply and changes nothing."""
    before = talk.record
    replies = talk.say(f"the-loop {command}")
    if talk.update.outcomes.get(talk.messages[-1].id) not in ("control-rejected", "control-ambiguous"):
        return None
    assert len(replies) == 1
    assert replace(talk.record, poll=None) == replace(before, poll=None)
    assert talk.record.pending == before.pending
    (reason,) = talk.logged("poll.comment_settled")
    return reason


@pytest.mark.parametrize(
    ("state", "command", "new_state", "has_turn"),
    [
        ("new", "do", "running", True),
        ("new", "start", "running", True),
        ("new", "contribute", "running", True),
        ("new", "stop", "stopped", False),
        ("running", "do", "running", False),
        ("running", "do\nAnd this.", "running", True),
        ("running", "start", "running", True),
        ("running", "pause", "paused", False),
        ("running", "resume", "running", False),
        ("running", "stop", "stopped", False),
        ("running", "cleanup", "stopped", False),
        ("paused", "do", "running", True),
        ("paused", "pause", "paused", False),
        ("paused", "resume", "running", False),
        ("paused", "resume\nAnd this.", "running", True),
        ("paused", "stop", "stopped", False),
        ("stopped", "do", "running", True),
        ("stopped", "stop", "stopped", False),
        ("stopped", "cleanup", "stopped", False),
    ],
)
def test_a_command_sets_the_state_and_asks_for_a_turn_only_if_there_is_work(
    state, command, new_state, has_turn
):
    talk = after(*WAYS[state])
    assert (talk.state, refusal(talk, command)) == (state, None)
    assert (talk.state, bool(talk.record.pending)) == (new_state, has_turn)
    control = talk.record.control
    assert (control.command, control.actor, control.requested_at) == (command.split()[0], "alice", talk.now)


@pytest.mark.parametrize(
    ("state", "command", "reason"),
    [
        ("new", "pause", "not-running"),
        ("new", "resume", "not-running"),
        ("stopped", "pause", "not-running"),
        ("stopped", "resume", "not-running"),
        ("new", "execute", "no-gate"),
        ("running", "execute", "no-gate"),
        ("stopped", "execute", "no-gate"),
        ("paused", "execute", "paused"),
        ("new", "review", "not-a-pull-request"),
        ("new", "do agent:nobody budget:5", "no-such-agent"),
        ("new", "do budget:lots", "bad-argument"),
        ("new", "start\nthe-loop stop", "two-commands"),
    ],
)
def test_a_command_that_does_not_fit_is_refused(state, command, reason):
    assert refusal(after(*WAYS[state]), command) == reason


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("resume", "`the-loop start`"),
        ("execute", "Nothing was waiting"),
        ("review", "pull requests"),
        ("do agent:nobody", "no such agent"),
        ("do budget:lots", "budget"),
        ("start\nthe-loop stop", "one at a time"),
    ],
)
def test_a_refusal_is_explained_once(command, words):
    talk = after()
    (reply,) = talk.say(f"the-loop {command}")
    assert words in reply and talk.hear(*talk.messages) == []


PULL = {"is_pull": True, "pull": Pull("fix", "a" * 40, "main")}
MERGED = {"is_pull": True, "is_closed": True, "pull": Pull("fix", "a" * 40, "main", merged=True)}


@pytest.mark.parametrize(
    ("item", "command", "reason"),
    [
        ({"labels": ()}, "do", "no-label"),
        ({"labels": ("GO",)}, "do", None),
        ({"is_closed": True}, "do", "closed"),
        (PULL | {"is_closed": True}, "do", "closed"),
        (MERGED, "do", "merged"),
        (MERGED, "review", "merged"),
        (PULL | {"labels": ()}, "review", None),
        (PULL | {"labels": ()}, "do", "no-label"),
        (PULL, "do base:main", None),
        (PULL, "do base:next", "other-base"),
    ],
)
def test_a_start_depends_on_the_item(item, command, reason):
    talk = after()
    talk.change_item(**item)
    assert refusal(talk, command) == reason
    assert talk.state == ("new" if reason else "running")


@pytest.mark.parametrize(
    ("editor", "hours", "reason"), [("eve", 1, "edited-since"), ("alice", 1, None), ("eve", -1, None)]
)
def test_a_start_covers_only_the_text_that_its_author_could_read(editor, hours, reason):
    talk = after()
    talk.change_item(edits=(Edit(editor, talk.now + timedelta(hours=hours)),))
    assert refusal(talk, "do") == reason


def test_a_review_waits_until_other_work_on_the_pull_request_has_stopped():
    talk = after()
    talk.change_item(**PULL)
    assert [refusal(talk, each) for each in ("do", "review", "stop", "review")] == [None, "busy", None, None]
    talk.take_turn()
    assert refusal(talk, "review") is None and talk.record.pending


def test_a_start_cannot_change_the_base_of_the_open_pull_request():
    talk = after("do")
    talk.change_pull("open", base="main")
    assert refusal(talk, "do base:next") == "other-base"
    talk.change_pull("closed")
    assert refusal(talk, "do base:next") is None


@pytest.mark.parametrize(
    ("command", "has_workflow", "mode"),
    [
        ("do", True, "do"),
        ("start", True, "start"),
        ("contribute", True, "contribute"),
        ("start", False, "do"),
        ("contribute", False, "do"),
    ],
)
def test_the_start_chooses_the_mode(command, has_workflow, mode):
    assert after(command, has_workflow=has_workflow).record.run.mode == mode


@pytest.mark.parametrize(
    ("status", "commands", "keeps_position", "keeps_run"),
    [
        ("waiting", ["start"], True, True),
        ("waiting", ["pause", "start"], True, True),
        ("waiting", ["stop", "start"], True, False),
        ("waiting", ["do"], False, False),
        ("waiting", ["contribute"], False, False),
        ("done", ["start"], False, False),
    ],
)
def test_a_second_start_goes_on_only_in_the_same_unfinished_workflow(
    status, commands, keeps_position, keeps_run
):
    talk = after("start")
    talk.set_record(graph=Position("full", "design", status))
    run = talk.record.run.id
    for command in commands:
        talk.say(f"the-loop {command}")
    assert (talk.record.graph is not None, talk.record.run.id == run) == (keeps_position, keeps_run)


def test_the_agent_and_the_budget_last_until_a_command_names_others():
    talk = after("do agent:one budget:5", "stop", "do", agents=frozenset({"one", "two"}))
    assert (talk.record.run.agent, talk.record.budget_usd) == ("one", 5)
    talk.say("the-loop do agent:two budget:7")
    assert (talk.record.run.agent, talk.record.budget_usd) == ("two", 7)


@pytest.mark.parametrize(
    ("command", "outcome"),
    [("pause", "session-paused"), ("stop", "awaiting-start"), ("start", "awaiting-start"), ("do", None)],
)
def test_what_becomes_of_a_comment_that_was_waiting_for_a_turn(command, outcome):
    talk = after("do")
    talk.say("Use French.")
    waiting = talk.messages[-1].id
    talk.say(f"the-loop {command}")
    assert (talk.update.outcomes.get(waiting), waiting in talk.record.pending) == (outcome, outcome is None)


@pytest.mark.parametrize(
    "bodies",
    [
        ("Use French.", "the-loop pause"),
        ("the-loop pause\n\nUse French.",),
        ("the-loop pause", "Use French."),
        ("the-loop pause", "Use French.", "the-loop pause"),
        ("the-loop pause", "Use French.", "the-loop resume", "the-loop pause"),
    ],
)
def test_what_a_pause_held_back_gets_one_turn_after_it(bodies):
    talk = after("do")
    talk.hear(*map(talk.write, bodies))
    assert not talk.take_turn()
    talk.say("the-loop resume")
    assert talk.take_turn()
    assert any("Use French." in each.message.body for each in talk.update.comments.values())
    talk.hear(*map(talk.write, ("the-loop pause", "the-loop resume")))
    assert not talk.take_turn()


@pytest.mark.parametrize(
    ("status", "reason"),
    [("waiting", None), ("escalated", None), ("working", "no-gate"), ("done", "no-gate")],
)
def test_execute_counts_only_where_the_workflow_needs_a_person(status, reason):
    talk = after("start")
    talk.set_record(graph=Position("full", "design", status))
    assert refusal(talk, "execute") == reason
    assert bool(talk.record.pending) == (reason is None)


@pytest.mark.parametrize(("hours", "reason"), [(-1, None), (1, "changed-since")])
def test_execute_releases_only_a_push_that_was_held_before_it(hours, reason):
    talk = after("do")
    talk.set_record(held=HeldPush("digest", talk.now + timedelta(hours=hours)))
    assert refusal(talk, "execute") == reason
    assert talk.record.held.released == (reason is None)


@pytest.mark.parametrize(
    ("earlier", "later", "state"), [("do", "stop", "stopped"), ("stop", "do", "running")]
)
def test_a_command_that_is_heard_late_yields_to_a_later_one_without_a_reply(earlier, later, state):
    talk = after("do")
    late = talk.write(f"the-loop {earlier}")
    talk.say(f"the-loop {later}")
    assert talk.hear(late) == []
    assert (talk.state, talk.logged("poll.comment_settled")) == (state, ["superseded"])


def test_a_collaborator_counts_from_the_first_time_that_they_were_added_until_they_are_removed():
    talk = after("do", "add-collaborator @bob @carol")
    since = talk.record.collaborators["bob"]
    talk.say("the-loop add-collaborator @bob")
    talk.say("the-loop remove-collaborator @carol")
    assert talk.record.collaborators == {"bob": since} and talk.record.control.command == "do"
    talk.say("From Carol.", by="carol")
    assert not talk.take_turn()
    talk.say("From Bob.", by="bob")
    assert talk.take_turn()


def options(talk):
    return talk.record.run.base, talk.record.run.closes


def test_a_later_start_keeps_the_base_and_closes_unless_it_says_otherwise():
    talk = after()
    talk.say("the-loop do base:Release/1 closes:no")
    talk.say("the-loop stop")
    talk.say("the-loop start")
    assert options(talk) == ("Release/1", False)
    talk.say("the-loop start closes:yes")
    assert options(talk) == ("Release/1", True)
    talk.say("the-loop start base:next")
    assert options(talk) == ("next", True)


def test_only_the_first_start_after_a_merge_forgets_the_base_and_closes():
    talk = after()
    talk.say("the-loop do base:old closes:no")
    talk.change_pull("merged")
    talk.say("the-loop do")
    assert options(talk) == (None, True)
    talk.say("the-loop do base:new")
    talk.say("the-loop stop")
    talk.say("the-loop do")
    assert options(talk) == ("new", True)


def test_a_bad_base_starts_nothing_and_is_answered():
    talk = after()
    (reply,) = talk.say("the-loop do base:a..b")
    assert "name of a git branch" in reply
    assert not talk.record.is_active


def from_the_command_line(talk, command):
    return apply_command(talk.update, CommandRequest("cli", Command(command), "cli", "alice", talk.tick()))


def test_a_start_from_the_command_line_needs_no_label():
    talk = after()
    talk.change_item(labels=())
    assert (from_the_command_line(talk, "do"), talk.state) == (None, "running")


@pytest.mark.parametrize(
    ("mode", "owner", "reason"),
    [
        (Mode.OPEN, None, None),
        (Mode.ADDRESSED, None, "not-running"),
        (Mode.LOCKED, None, "not-running"),
        (Mode.LOCKED, "here", None),
        (Mode.OPEN, "there", "not-running"),
    ],
)
def test_a_stop_never_takes_an_item_that_is_out_of_scope(mode, owner, reason):
    talk = after(instance=Instance("here", mode))
    if owner:
        talk.set_record(control=after(f"do instance:{owner}", instance=Instance(owner)).record.control)
    assert from_the_command_line(talk, "stop") == reason
    assert (talk.state == "stopped") == (reason is None)


@pytest.mark.parametrize(("brake", "reason"), [("pause", "paused"), ("stop", "no-gate")])
@pytest.mark.parametrize("waits", ["graph", "held"])
def test_execute_passes_nothing_while_the_item_does_not_run(brake, reason, waits):
    talk = after("start", brake)
    sections = {"graph": Position("full", "design", "waiting"), "held": HeldPush("digest", talk.now)}
    talk.set_record(**{waits: sections[waits]})
    assert refusal(talk, "execute") == reason


def test_an_approval_that_is_still_waiting_does_not_carry_over_to_another_workflow():
    talk = after("start")
    talk.set_record(graph=Position("full", "design-approval", "waiting"))
    talk.say("the-loop execute")
    (approval,) = talk.record.pending
    talk.say("the-loop contribute")
    assert approval not in talk.record.pending


def test_a_collaborator_is_added_even_if_a_later_command_was_heard_first():
    talk = after("do")
    late = talk.write("the-loop add-collaborator @bob")
    talk.say("the-loop pause")
    talk.hear(late)
    assert list(talk.record.collaborators) == ["bob"]


@pytest.mark.parametrize(
    ("earlier", "command", "mode"),
    [
        (["start"], "do it now", "start"),
        (["start", "stop"], "do it now", "start"),
        (["do"], "start with the tests", "do"),
        (["do", "stop"], "start with the tests", "start"),
    ],
)
def test_a_command_with_words_on_its_line_neither_leaves_a_workflow_nor_interrupts_work_for_one(
    earlier, command, mode
):
    assert after(*earlier, command).record.run.mode == mode
