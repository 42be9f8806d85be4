"""A line of the event log, and what became of a comment, in plain words."""

from collections.abc import Sequence
from datetime import datetime

from the_loop.rules.control import Rejection
from the_loop.rules.decision import Decision
from the_loop.rules.ledger import Ledger
from the_loop.rules.quoting import printable
from the_loop.rules.shape import Report, Time
from the_loop.rules.vocabulary import Drop, Log, Notice, Outcome, Wait

_REASONS = {term.value: term.meaning for kind in (Outcome, Drop, Wait) for term in kind}
_WORDS = {
    Log.ITEM_ARMED: "has the label, and waits for a start",
    Log.ITEM_ENDED: "has ended: {reason}",
    Log.ITEM_LET_GO: "was started on {reason}, so this instance lets go",
    Log.COMMENT_QUEUED: "input from {actor} waits for a turn",
    Log.COMMENT_DELIVERED: "the agent has answered {comment}",
    Log.COMMENT_SETTLED: "settled {comment}: {reason}. {why}",
    Log.COMMENT_DROPPED: "ignored a comment by {actor}. {why}",
    Log.COMMENT_FAILED: "gave up on {comment}",
    Log.COMMAND_RUN: "{actor} said {reason}",
    Log.NOTICE: "needs a person: {reason}",
    Log.SESSION_OPENED: "opened a session",
    Log.SESSION_RELEASED: "removed the checkout",
    Log.TURN_WAITING: "waits. {why} {detail}",
    Log.TURN_STARTED: "the agent is at work",
    Log.TURN_ENDED: "the turn is over: {reason}. {detail}",
    Log.PHASE: "is at {detail}: {reason}",
    Log.PUSHED: "pushed {detail}",
    Log.PULL_BOUND: "the pull request is {detail}",
    Log.PULL_CHANGED: "the pull request is now {reason}",
    Log.WRITE_SENT: "sent a {reason}",
    Log.POLL_FAILED: "{detail}",
}


def narrate(decision: Decision) -> str:
    text = _WORDS.get(decision.event, f"{decision.event.meaning} {{reason}} {{detail}}").format(
        reason=decision.reason or "",
        why=_REASONS.get(decision.outcome or decision.reason or "", ""),
        actor=decision.actor or "a check or bot",
        comment=decision.comment_id,
        detail=decision.detail or "",
    )
    return " ".join(printable(f"{decision.ref or ''} {text}").split())


def ago(time: datetime, now: datetime) -> str:
    seconds = max(int((now - time).total_seconds()), 0)
    for size, unit in ((86400, "d"), (3600, "h"), (60, "m")):
        if seconds >= size:
            return f"{seconds // size}{unit} ago"
    return f"{seconds}s ago"


class Fate(Report, frozen=True):
    """What became of one comment, review or failed check."""

    id: str
    at: Time
    author: str | None
    url: str | None
    excerpt: str  # without its command, and empty where this machine keeps no text
    fate: str  # `pending`, `delivered`, `gave-up`, `resolved`, an outcome, or the reason of a drop
    why: str


_FATES = _REASONS | {
    "pending": "It waits for a turn, or is in the one that runs.",
    "delivered": "A turn has answered it.",
    "gave-up": "Its turns kept failing. Once the cause is fixed, comment {start} to try again.",
    "resolved": "It was resolved on another machine, or before this one's copy was made.",
}
_REJECTIONS = {term.value: term.meaning for term in (*Rejection, Notice.TOO_OLD)}


def fates(ledger: Ledger, events: Sequence[Decision]) -> list[Fate]:
    """Oldest first. The log adds the comments of which nothing is kept, and why a command was rejected."""
    logged: dict[str, list[Decision]] = {}
    for decision in events:
        if decision.comment_id:
            logged.setdefault(decision.comment_id, []).append(decision)
    found = [_fate(ledger, id, logged.get(id, [])) for id in {**logged, **ledger.said}]
    return sorted((each for each in found if each.fate != Drop.SELF_COMMENT), key=lambda each: each.at)


def _fate(ledger: Ledger, id: str, lines: Sequence[Decision]) -> Fate:
    reason = lines[-1].reason if lines else None
    fate = "pending" if id in ledger.pending else "gave-up" if id in ledger.gave_up else ledger.fates.get(id)
    fate = fate or (reason if reason in _REASONS else None) or "resolved"
    why = _FATES.get(fate, "")
    if fate == Outcome.CONTROL_REJECTED and reason:
        why = _REJECTIONS.get(reason, f"{why} The reply in the thread says why.")
    if fate == "pending" and id not in ledger.unparked:
        why = "It is kept for the agent's next turn, which waits for a person."
    if id in ledger.attempts:
        why += f" {ledger.attempts[id]} of {ledger.policy.max_retries} attempts have failed."
    why = ledger.policy.word(why)
    if id not in ledger.said:
        return Fate(id, lines[0].ts, lines[0].actor, None, "", fate, why)
    said = ledger.said[id].message
    return Fate(id, said.created_at, said.author, said.url, " ".join(said.body[:200].split()), fate, why)
