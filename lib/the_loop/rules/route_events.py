"""From one item's events to its decisions."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from the_loop.model.events import CheckEvent, Event, GoneEvent, ItemEvent, MessageEvent, PullGoneEvent
from the_loop.model.forge_objects import Message
from the_loop.model.outcomes import Drop, Log, Notice, Outcome
from the_loop.model.record import STARTS, Claim, Record
from the_loop.model.thread import Elsewhere, Failure, Said, Voice, text_digests
from the_loop.model.triggers import Cue, check_id
from the_loop.model.writes import Post, React
from the_loop.rules.apply_command import Order, Rejection, obey, reply_to, why_not_start
from the_loop.rules.help_replies import help_comment, note_description, note_edit, note_unauthorized
from the_loop.rules.instance_claims import ask_to_claim, withdraw_claim
from the_loop.rules.instance_scope import judge_scope
from the_loop.rules.item_update import Ledger
from the_loop.rules.lifecycle import close, note_item, note_pull, note_pull_gone
from the_loop.rules.stop_commands import BRAKES
from the_loop.rules.trust import (
    in_description,
    is_command,
    is_own,
    is_spoilt,
    is_status,
    parts_of,
    remember,
    voice_of,
)
from the_loop.text.command_parser import Parsed, parse
from the_loop.text.keywords import Command
from the_loop.text.sanitize_incoming import digest

OLDEST_COMMAND = timedelta(days=1)
_NOT_MANAGED = (Outcome.INSTANCE_LOCKED, Outcome.UNADDRESSED)


def route(ledger: Ledger, events: Sequence[Event], first_polled_at: datetime, *, has_session: bool) -> bool:
    """Fold the events in the order in which they happened. False if the item is not one to keep track of."""
    first_sight = ledger.item is None
    messages = [event.comment for event in events if isinstance(event, MessageEvent)]
    messages.sort(key=lambda message: (message.created_at, message.number))
    items = [event for event in events if isinstance(event, ItemEvent)]
    own = [event for event in items if event.item.number == ledger.ref.number]
    gone = next((event.at for event in events if isinstance(event, GoneEvent)), None)

    armed = any(ledger.policy.is_armed(each.item) or in_description(each.item, ledger.policy) for each in own)
    commanded = (is_command(message, ledger.policy) for message in messages)
    if first_sight and not (own and (armed or ledger.facts != Record(ledger.ref) or any(commanded))):
        close(ledger, gone=gone)
        _pass_over(ledger, messages)
        return False

    for event in own:
        note_item(ledger, event)
    for event in items:
        if event.item.number != ledger.ref.number:
            note_pull(ledger, event.item)
    for deleted in events:
        if isinstance(deleted, PullGoneEvent):
            note_pull_gone(ledger, deleted.number)
    for message in messages:
        close(ledger, before=message.created_at)
        for part in parts_of(ledger, message):
            _hear(ledger, part, first_polled_at - OLDEST_COMMAND, has_session)
    close(ledger, gone=gone)
    if own:
        _hear_description(ledger, first_polled_at - OLDEST_COMMAND, has_session)
    for failure in events:
        if isinstance(failure, CheckEvent):
            hear_failure(ledger, failure)
    _forget_deleted(ledger, items, messages)
    if first_sight:
        _keep_final_writes(ledger)
    return True


def _pass_over(ledger: Ledger, messages: Sequence[Message]) -> None:
    """Nothing is consumed here: if the item is ever watched, its thread is read whole."""
    for message in messages:
        if not is_own(message) and not ledger.knows(message.id):
            why = Drop.NOT_WATCHED if ledger.policy.admits(message.author) else Drop.UNAUTHORIZED_ACTOR
            ledger.drop(message.id, why, message.author)


def _hear(ledger: Ledger, message: Message, horizon: datetime, has_session: bool) -> None:
    voice = voice_of(ledger, message)
    speaks = voice in (Voice.MAINTAINER, Voice.COLLABORATOR)
    parsed = parse(message.body, ledger.policy.keywords) if speaks else None
    if ledger.knows(message.id):
        note_edit(ledger, message)
    if parsed:
        typed = message.body[:200] if parsed.commands else ""
        remember(ledger, Said(replace(message, body=parsed.message), voice, typed, text_digests(message)))
    elif not is_status(message):
        remember(ledger, Said(message, voice))
    _lift_early_refusal(ledger, message)
    if ledger.knows(message.id):
        return
    if is_own(message):
        ledger.drop(message.id, Drop.SELF_COMMENT, message.author)
        return
    parsed = parsed or Parsed(message=message.body)
    if voice is Voice.OUTSIDER or (parsed.is_attempt and voice is not Voice.MAINTAINER):
        ledger.drop(message.id, Drop.UNAUTHORIZED_ACTOR, message.author)
        _say_if_ignored(ledger, message, voice)
    elif refusal := _judge_scope(ledger, parsed, has_session):
        ledger.refuse(message.id, refusal)
        if refusal is Outcome.ADDRESSED_ELSEWHERE:
            _let_go(ledger, message, parsed)
    elif parsed.is_attempt:
        _command(ledger, message, parsed, horizon)
    else:
        _converse(ledger, message, voice)
        if parsed.has_prose and not ledger.is_active and message.created_at >= horizon:
            _reply(
                ledger,
                message,
                f"That reads as a sentence, not a command. {reply_to(ledger, Rejection.NOT_RUNNING)}",
            )


def _hear_description(ledger: Ledger, horizon: datetime, has_session: bool) -> None:
    is_untouched = not ledger.facts.control and not any(said.typed for said in ledger.said.values())
    if is_untouched and ledger.item and ledger.item.updated_at >= horizon:
        parsed = in_description(ledger.item, ledger.policy)
        if parsed and not _judge_scope(ledger, parsed, has_session):
            note_description(ledger, parsed.commands[0])


def _reply(ledger: Ledger, message: Message, text: str) -> None:
    ledger.post(f"rejected-{digest(message.id)}", text, message.on)


def _lift_early_refusal(ledger: Ledger, message: Message) -> None:
    """It may have been refused while the item's record was still on its way here."""
    since, was_refused = ledger.facts.run.since, ledger.fates.get(message.id) in _NOT_MANAGED
    if was_refused and ledger.is_mine and since and message.created_at > since:
        del ledger.fates[message.id]


def _say_if_ignored(ledger: Ledger, message: Message, voice: Voice) -> None:
    """Strangers and bots get nothing."""
    if not ledger.is_active or message.created_at < (ledger.facts.run.since or message.created_at):
        return
    if is_spoilt(ledger, message):
        in_part = any(note.touched for note in message.notes)
        what = "Each edited or outdated inline comment [here]" if in_part else "[This comment]"
        why = "was ignored, since someone who is not authorized may have edited it. Please post it again."
        ledger.post_once(f"ignored-{digest(message.id)}", f"{what}({message.url}) {why}", message.on)
    elif message.by_writer or voice is Voice.COLLABORATOR:
        note_unauthorized(ledger, message, voice)


def _judge_scope(ledger: Ledger, parsed: Parsed, has_session: bool) -> Outcome | None:
    instance = ledger.policy.instance
    live = has_session and not ledger.is_anothers and not ledger.elsewhere
    # A start that went elsewhere does not bar a new one: the name may have been a typo.
    went_elsewhere = ledger.elsewhere is not None and STARTS.isdisjoint(parsed.commands)
    return judge_scope(
        parsed.addresses,
        instance,
        managed=(ledger.ref in instance.work_items and not went_elsewhere) or live or ledger.is_mine,
        anothers=ledger.is_anothers or went_elsewhere,
    )


def _let_go(ledger: Ledger, message: Message, parsed: Parsed) -> None:
    """Only for a start that the other instance will accept, as far as can be told from here."""
    is_start = len(parsed.commands) == 1 and parsed.commands[0] in STARTS
    if not (is_start and parsed.addresses) or parsed.problem:
        return
    control = ledger.facts.control
    order = Order(message.id, parsed.commands[0], "comment", message.author, message.created_at)
    if not (why_not_start(ledger, order) or (control and order.at < control.requested_at)):
        if ledger.is_active:
            ledger.log(Log.ITEM_LET_GO, reason=parsed.addresses[0], actor=message.author)
        ledger.elsewhere = Elsewhere(parsed.addresses[0], message.created_at)
        withdraw_claim(ledger)


def _command(ledger: Ledger, message: Message, parsed: Parsed, horizon: datetime) -> None:
    def settle(outcome: Outcome, reason: str, reply: str | None) -> None:
        ledger.settle(message.id, outcome, reason)
        if reply:
            _reply(ledger, message, reply)

    word, is_recent = ledger.word, message.created_at >= horizon
    if not parsed.commands:
        return settle(
            Outcome.CONTROL_REJECTED, "near-miss", word(parsed.problem or "") if is_recent else None
        )
    if parsed.commands == (Command.HELP,):
        return settle(Outcome.CONTROL_EXECUTED, Command.HELP, help_comment(ledger) if is_recent else None)
    command = parsed.commands[0]
    # However old, a brake on an item that runs is obeyed: ignoring it is the unsafe way to be wrong.
    if not (is_recent or (command in BRAKES and ledger.is_active)):
        ledger.set(notice=Notice.TOO_OLD if command not in BRAKES else None)
        return settle(Outcome.CONTROL_REJECTED, Notice.TOO_OLD, None)
    if len(parsed.commands) > 1:
        both = " and ".join(word(f"{{{each}}}") for each in parsed.commands)
        return settle(Outcome.CONTROL_AMBIGUOUS, "two-commands", f"That holds {both}. Say one at a time.")
    if parsed.problem:
        return settle(Outcome.CONTROL_REJECTED, "bad-argument", word(parsed.problem))
    order = Order(
        message.id,
        command,
        "comment",
        message.author,
        message.created_at,
        parsed.agent,
        parsed.budget,
        parsed.logins,
        parsed.base,
        parsed.closes,
        parsed.has_prose,
    )
    if rejection := obey(ledger, order):
        return settle(Outcome.CONTROL_REJECTED, rejection, reply_to(ledger, rejection))
    if command in STARTS and not parsed.addresses:
        ledger.set(claim=Claim(message.created_at, message.number))
        ask_to_claim(ledger)
    if (parsed.message or message.notes) and ledger.is_running:
        ledger.queue(message.id, message.author)
    else:
        ledger.settle(message.id, Outcome.CONTROL_EXECUTED)
    return _acknowledge(ledger, message)


def _converse(ledger: Ledger, message: Message, voice: Voice) -> None:
    if not ledger.is_active or message.created_at < (ledger.facts.run.since or message.created_at):
        ledger.settle(message.id, Outcome.AWAITING_START)
    elif not ledger.is_running:
        ledger.settle(message.id, Outcome.SESSION_PAUSED)
    elif _approves(ledger, message, voice):
        ledger.queue(Cue.EXECUTE.id(message.id))
        # A few kind words are not worth a turn; the next phase's prompt carries them.
        if message.notes:
            ledger.queue(message.id, message.author)
        else:
            ledger.settle(message.id, Outcome.CONTROL_EXECUTED)
    elif not (message.body.strip() or message.notes):
        ledger.settle(message.id, Outcome.NOTHING_TO_SAY)
    elif voice is Voice.BOT:
        _queue_fix(ledger, message.id, message.id, message.on)
    else:
        ledger.set(fixes=(), notice=None)
        ledger.queue(message.id, message.author)
        _acknowledge(ledger, message)


def _approves(ledger: Ledger, message: Message, voice: Voice) -> bool:
    """A review passes a human gate. It does not wave a failed one through, or sign off on a risk."""
    waits = ledger.is_running and ledger.facts.graph is not None and ledger.facts.graph.status == "waiting"
    return waits and voice is Voice.MAINTAINER and message.verdict == "approved"


def _acknowledge(ledger: Ledger, message: Message) -> None:
    if message.verdict is None:  # a review takes no reactions
        ledger.writes.append(React(f"react-{message.number}", message.on, message.number))


def hear_failure(ledger: Ledger, event: CheckEvent) -> None:
    id = check_id(event.check)
    ledger.failures.setdefault(id, Failure(event.on, event.check, event.log))
    if ledger.is_running and ledger.facts.run.mode is not Command.REVIEW and not ledger.knows(id):
        _queue_fix(ledger, id, event.check.sha[:12], event.on)


def _queue_fix(ledger: Ledger, id: str, cause: str, on: int) -> None:
    """Input that no person sent. All the checks that fail on one commit count as one fix."""
    fixes = ledger.facts.fixes
    if cause in fixes or len(fixes) < ledger.policy.max_retries:
        ledger.set(fixes=tuple(dict.fromkeys((*fixes, cause))))
        ledger.queue(id)
        return
    ledger.settle(id, Outcome.FIX_LIMIT)
    if ledger.facts.notice is not Notice.FIX_LIMIT:
        ledger.notify(Notice.FIX_LIMIT, cause, on=on)


def _forget_deleted(ledger: Ledger, items: Sequence[ItemEvent], messages: Sequence[Message]) -> None:
    counts = Counter(message.on for message in messages)
    if not items or any(event.messages != counts[event.item.number] for event in items):
        return
    there = {message.id for message in messages} | ledger.pending.keys() | ledger.gave_up.keys()
    ledger.said = {id: said for id, said in ledger.said.items() if id in there}
    for id in list(ledger.pending):
        if ledger.is_mine and ledger.lacks_text(id):
            ledger.settle(id, Outcome.TEXT_GONE)


def _keep_final_writes(ledger: Ledger) -> None:
    """On first sight only the final state is acted on: the past is neither answered nor acknowledged."""
    last = ledger.writes[-1:]
    if ledger.is_active:
        ledger.writes = [write for write in ledger.writes[:-1] if not isinstance(write, Post)] + last
    else:
        ledger.writes = [write for write in last if isinstance(write, Post)]
