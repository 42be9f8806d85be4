"""What a push and an agent's answer mean for the record and the thread."""

from collections.abc import Collection
from datetime import datetime

from the_loop.git.branch import Push
from the_loop.model.forge_objects import Message, Note
from the_loop.model.outcomes import Log, Notice
from the_loop.model.record import Held
from the_loop.model.session import Turn
from the_loop.model.thread import Voice
from the_loop.model.triggers import Cue, comes_from_forge, cue_of
from the_loop.model.writes import REPLY_PREFIX, Post
from the_loop.rules.item_update import Ledger
from the_loop.text.agent_reply import Reply, read_reply
from the_loop.text.keywords import Command
from the_loop.text.sanitize_incoming import digest
from the_loop.text.sanitize_outgoing import abridge, block, code, defuse

_ABOUT_A_PUSH = (Notice.PUSH_DELAYED, Notice.PUSH_REFUSED, Notice.SECRET_HELD, Notice.DIVERGED)


def is_released(ledger: Ledger, changes: str) -> bool:
    held = ledger.facts.held
    return held is not None and held.released and held.digest == digest(changes)


def asked_on(ledger: Ledger, turn: Turn) -> int:
    """Where the turn's last comment was made; without one, where its check failed."""
    checks = [ledger.failures[id].on for id in turn.inputs if id in ledger.failures]
    comments = [ledger.said[id].message.on for id in turn.inputs if id in ledger.said]
    return [ledger.ref.number, *checks, *comments][-1]


def is_spoken_to(ledger: Ledger, turn: Turn, told: Collection[str]) -> bool:
    """Also by what people said while no agent listened, as during a pause, which this turn was shown."""
    caught_up = (
        ledger.said.get(id) for id in turn.shown if id not in told and ledger.fates.get(id) != "delivered"
    )
    people = (Voice.MAINTAINER, Voice.COLLABORATOR)
    return any(map(comes_from_forge, turn.inputs)) or any(said and said.voice in people for said in caught_up)


def _notes(ledger: Ledger, turn: Turn) -> dict[int, tuple[Message, Note]]:
    """The inline comments in the turn's prompt: of each thread the last, with its review."""
    messages = [ledger.said[id].message for id in (*turn.shown, *turn.inputs) if id in ledger.said]
    return {note.number: (message, note) for message in messages for note in message.notes}


def _quoted(review: Message, note: Note) -> str:
    """The fix may move or remove the line, and the answer then stands apart from its question."""
    words = " ".join(note.body.split())
    return f"> [{review.author}]({review.url}) on {code(note.path)}: {words[:300]}{'…' * (len(words) > 300)}"


def reply_of(ledger: Ledger, turn: Turn) -> Reply:
    return read_reply(turn.text, frozenset(_notes(ledger, turn)))


def post_answer(ledger: Ledger, turn: Turn, reply: Reply, remarks: str) -> None:
    notes = _notes(ledger, turn)
    for number, text in reply.answers.items():
        review, note = notes[number]
        body = f"{safe_to_post(ledger, _quoted(review, note))}\n\n{safe_to_post(ledger, text)}"
        ledger.writes.append(Post(f"answer-{turn.id}-{number}", review.on, body, in_reply_to=number))
    text = (
        reply.text
        or reply.description
        or ("" if reply.answers else "The agent ended its turn without a word.")
    )
    if text := "\n\n---\n\n".join(filter(None, [safe_to_post(ledger, text), remarks])):
        is_review = ledger.facts.run.mode is Command.REVIEW and any(
            cue_of(id) is Cue.START for id in turn.inputs
        )
        ledger.writes.append(Post(REPLY_PREFIX + turn.id, asked_on(ledger, turn), text, is_review))


def safe_to_post(ledger: Ledger, text: str) -> str:
    return defuse(abridge(text, 55_000), ledger.policy.keywords)


def note_push(ledger: Ledger, push: Push, turn: Turn, forge_time: datetime) -> None:
    on, old = asked_on(ledger, turn), ledger.facts.held
    if push.result not in ("held", "delayed"):
        ledger.set(held=None)
    if push.result != "delayed":
        ledger.set(unpushed=None)
    if push.is_out and ledger.facts.notice in _ABOUT_A_PUSH:
        ledger.set(notice=None)
    match push.result:
        case "pushed":
            ledger.log(Log.PUSHED, detail=push.head, turn=turn.id)
        case "conflict":
            cue = Cue.MERGE.id(f"branch:{(push.head or '')[:12]}")
            if cue in turn.inputs:
                ledger.notify(Notice.DIVERGED, turn.id, on=on)
            elif ledger.is_running:
                ledger.queue(cue)
        case "secret":
            places = "\n".join(f"- {code(place)}" for place in push.detail.split("\n")[:20])
            ledger.notify(Notice.SECRET_HELD, turn.id, places, on)
        case "refused":
            ledger.notify(Notice.PUSH_REFUSED, turn.id, block(push.detail), on)
        case "held" if not old or old.digest != digest(push.detail):
            ledger.set(held=Held(digest(push.detail), forge_time))
            ledger.log(Log.HELD, "warning", reason="ci-files", detail=push.head)
            paths = "\n".join(f"- {code(line.partition(' ')[2])}" for line in push.detail.split("\n"))
            warning = ledger.policy.word(
                "Nothing was pushed: the commits change CI files, which would run with this repository's "
                "secrets. Comment {execute} to push them, or ask the agent to leave these alone."
            )
            ledger.post(f"held-{turn.id}", f"{warning}\n\n{paths}\n\n{block(push.diff)}", on)
