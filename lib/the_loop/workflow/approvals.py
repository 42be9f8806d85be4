"""What waiting input means at a gate: an approval, feedback for the agent, or something to park."""

from collections.abc import Callable, Collection, Iterable, Sequence
from enum import Enum, auto

from the_loop.model.forge_objects import Message
from the_loop.model.outcomes import Outcome
from the_loop.model.thread import AuthorRole
from the_loop.model.triggers import Trigger, comes_from_forge, trigger_of
from the_loop.model.workflow_position import Position
from the_loop.rules.item_update import ItemUpdate
from the_loop.workflow.documents import boxes
from the_loop.workflow.graph import Node

_UNANSWERED = ("delivered", Outcome.SESSION_PAUSED, Outcome.AWAITING_START)


class Approval(Enum):
    """What an `execute` command, or an approving review, amounts to."""

    NO_GATE = auto()  # nothing was waiting for it
    TOO_EARLY = auto()  # it was written before the request
    CHOOSES_PHASES = auto()
    CONFIRMS_GOAL = auto()
    WAIVES_GATE = auto()  # which has failed
    OUTDATED = auto()  # the work has changed since it was shown
    VALID = auto()


def judge_approval(
    position: Position, node: Node, message: Message, head: str, digest_at: Callable[[str], str | None]
) -> Approval:
    """`digest_at` gives, for a commit, the digest of what the gate shows there."""
    request = position.request
    if not (request and position.needs_person):
        return Approval.NO_GATE
    if message.created_at < request.at:
        return Approval.TOO_EARLY
    if "checklist" in node.entry and position.status == "waiting":
        return Approval.CHOOSES_PHASES
    if "goal" in node.entry:
        return Approval.CONFIRMS_GOAL
    if position.status == "escalated" and not position.signing_off:
        return Approval.WAIVES_GATE
    if any(digest_at(sha) != request.digest for sha in (message.commit or head, head)):
        return Approval.OUTDATED
    return Approval.VALID


def next_approval(position: Position, node: Node, waiting: Sequence[str]) -> str | None:
    """None if there is none, or if feedback came before it, which the agent answers first."""
    for id in waiting:
        if trigger_of(id) is Trigger.EXECUTE:
            return id
        if position.needs_person and node.assignment and _is_feedback(id):
            break
    return None


def has_feedback(update: ItemUpdate, position: Position, sent_to_agent: Collection[str]) -> bool:
    """Comments count too that a pause, a stop or a limit has left unanswered since the request."""
    request = position.request
    return any(map(_is_feedback, update.unparked)) or any(
        request and comment.message.created_at >= request.at and id not in sent_to_agent
        for id, comment in update.comments.items()
        if comment.role is not AuthorRole.OWN and update.outcomes.get(id) in _UNANSWERED
    )


def parkable(pending: Iterable[str]) -> tuple[str, ...]:
    """All but approvals can wait for the agent's next turn."""
    return tuple(id for id in pending if trigger_of(id) is not Trigger.EXECUTE)


def unticked_phases(checklists: Iterable[str]) -> list[str]:
    """A later text overrides an earlier one."""
    ticks = {
        label.partition(":")[0].strip("`* ").lower(): ticked
        for text in checklists
        for ticked, label in boxes(text)
    }
    return [name for name, ticked in ticks.items() if not ticked]


def _is_feedback(id: str) -> bool:
    """At a gate, a start or a resume is no reason for a turn."""
    return comes_from_forge(id) or trigger_of(id) is Trigger.MERGE
