"""A line of the event log in plain words."""

from the_loop.rules.decision import Decision
from the_loop.rules.quoting import printable
from the_loop.rules.vocabulary import Drop, Log, Outcome, Wait

_REASONS = {term.value: term.meaning for kind in (Outcome, Drop, Wait) for term in kind}
_WORDS = {
    Log.ITEM_ARMED: "has the label, and waits for a start",
    Log.ITEM_ENDED: "has ended: {reason}",
    Log.ITEM_LET_GO: "was started on {reason}, so this instance lets go",
    Log.COMMENT_QUEUED: "input from {actor} waits for a turn",
    Log.COMMENT_DELIVERED: "the agent has answered {comment}",
    Log.COMMENT_SETTLED: "settled {comment} as {reason}. {why}",
    Log.COMMENT_DROPPED: "ignored a comment by {actor}. {why}",
    Log.COMMENT_FAILED: "gave up on {comment}",
    Log.COMMAND_RUN: "{actor} said {reason}",
    Log.NOTICE: "needs a person: {reason}",
    Log.SESSION_OPENED: "opened a session",
    Log.SESSION_RELEASED: "removed the checkout",
    Log.TURN_WAITING: "waits. {why} {detail}",
    Log.TURN_STARTED: "the agent is at work",
    Log.TURN_ENDED: "the turn is over: {reason}. {detail}",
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
