"""What a push and an agent's answer mean for the record and the thread."""

from collections.abc import Collection
from datetime import datetime

from msgspec.structs import replace

from the_loop.model.forge_objects import Message, ReviewComment
from the_loop.model.outcomes import Log, Notice
from the_loop.model.push import Push
from the_loop.model.record import HeldPush
from the_loop.model.refs import Key
from the_loop.model.session import Turn
from the_loop.model.thread import AuthorRole
from the_loop.model.triggers import Trigger, comes_from_forge, trigger_of
from the_loop.model.writes import REPLY_PREFIX, Post
from the_loop.rules.item_update import ItemUpdate
from the_loop.text.agent_reply import Reply, read_reply
from the_loop.text.keywords import Command
from the_loop.text.sanitize_incoming import digest
from the_loop.text.sanitize_outgoing import abridge, block, code, defuse

_ABOUT_A_PUSH = (Notice.PUSH_DELAYED, Notice.PUSH_REFUSED, Notice.SECRET_HELD, Notice.DIVERGED)


def is_released(update: ItemUpdate, changes: str) -> bool:
    held = update.record.held
    return held is not None and held.released and held.digest == digest(changes)


def asked_on(update: ItemUpdate, turn: Turn) -> Key:
    """Where the turn's last comment was made; without one, where its check failed."""
    checks = [update.failed_checks[id].on for id in turn.inputs if id in update.failed_checks]
    comments = [update.comments[id].message.on for id in turn.inputs if id in update.comments]
    return [update.ref.key, *checks, *comments][-1]


def is_spoken_to(update: ItemUpdate, turn: Turn, sent_to_agent: Collection[str]) -> bool:
    """Also by what people said while no agent listened, as during a pause, which this turn was shown."""
    caught_up = (
        update.comments.get(id)
        for id in turn.shown
        if id not in sent_to_agent and update.outcomes.get(id) != "delivered"
    )
    people = (AuthorRole.MAINTAINER, AuthorRole.COLLABORATOR)
    return any(map(comes_from_forge, turn.inputs)) or any(said and said.role in people for said in caught_up)


def _notes(update: ItemUpdate, turn: Turn) -> dict[int, tuple[Message, ReviewComment]]:
    """The inline comments in the turn's prompt: of each thread the last, with its review."""
    messages = [update.comments[id].message for id in (*turn.shown, *turn.inputs) if id in update.comments]
    return {note.number: (message, note) for message in messages for note in message.notes}


def _quoted(review: Message, note: ReviewComment) -> str:
    """The fix may move or remove the line, and the answer then stands apart from its question."""
    words = " ".join(note.body.split())
    return f"> [{review.author}]({review.url}) on {code(note.path)}: {words[:300]}{'…' * (len(words) > 300)}"


def reply_of(update: ItemUpdate, turn: Turn) -> Reply:
    return read_reply(turn.text, frozenset(_notes(update, turn)))


def post_answer(update: ItemUpdate, turn: Turn, reply: Reply, remarks: str) -> None:
    notes = _notes(update, turn)
    for number, text in reply.answers.items():
        review, note = notes[number]
        body = f"{safe_to_post(update, _quoted(review, note))}\n\n{safe_to_post(update, text)}"
        update.writes.append(Post(f"answer-{turn.id}-{number}", review.on, body, in_reply_to=number))
    text = (
        reply.text
        or reply.description
        or ("" if reply.answers else "The agent ended its turn without a word.")
    )
    if text := "\n\n---\n\n".join(filter(None, [safe_to_post(update, text), remarks])):
        is_review = update.record.run.mode is Command.REVIEW and any(
            trigger_of(id) is Trigger.START for id in turn.inputs
        )
        update.writes.append(Post(REPLY_PREFIX + turn.id, asked_on(update, turn), text, is_review))


def safe_to_post(update: ItemUpdate, text: str) -> str:
    return defuse(abridge(text, 55_000), update.policy.keywords)


def note_push(update: ItemUpdate, push: Push, turn: Turn, forge_time: datetime) -> None:
    on, old = asked_on(update, turn), update.record.held
    if push.result not in ("held", "delayed"):
        update.record = replace(update.record, held=None)
    if push.result != "delayed":
        update.record = replace(update.record, unpushed=None)
    if push.is_out and update.record.notice in _ABOUT_A_PUSH:
        update.record = replace(update.record, notice=None)
    match push.result:
        case "pushed":
            update.log(Log.PUSHED, detail=push.head, turn=turn.id)
        case "conflict":
            trigger = Trigger.MERGE.id(f"branch:{(push.head or '')[:12]}")
            if trigger in turn.inputs:
                update.notify(Notice.DIVERGED, turn.id, on=on)
            elif update.is_running:
                update.queue(trigger)
        case "secret":
            places = "\n".join(f"- {code(place)}" for place in push.detail.split("\n")[:20])
            update.notify(Notice.SECRET_HELD, turn.id, places, on)
        case "refused":
            update.notify(Notice.PUSH_REFUSED, turn.id, block(push.detail), on)
        case "held" if not old or old.digest != digest(push.detail):
            update.record = replace(update.record, held=HeldPush(digest(push.detail), forge_time))
            update.log(Log.HELD, "warning", reason="ci-files", detail=push.head)
            paths = "\n".join(f"- {code(line.partition(' ')[2])}" for line in push.detail.split("\n"))
            warning = update.policy.fill_in(
                "Nothing was pushed: the commits change CI files, which would run with this repository's "
                "secrets. Comment {execute} to push them, or ask the agent to leave these alone."
            )
            update.post(f"held-{turn.id}", f"{warning}\n\n{paths}\n\n{block(push.diff)}", on)
