"""What each command does to an item, whether it came from a comment or the command line."""

from collections.abc import Callable
from datetime import datetime

from msgspec.structs import replace

from the_loop.base.structs import Shape
from the_loop.model.outcomes import Log, Outcome, Term
from the_loop.model.record import STARTS, WORKFLOWS, Control, Run, Source
from the_loop.model.triggers import Cue
from the_loop.rules.instance_claims import withdraw_claim
from the_loop.rules.instance_scope import Mode
from the_loop.rules.item_update import Ledger
from the_loop.rules.trust import edited_by_outsider_since, take_snapshot
from the_loop.text.keywords import Command


class Order(Shape, frozen=True):
    id: str
    command: Command
    source: Source
    actor: str
    at: datetime
    agent: str | None = None
    budget: float | None = None
    logins: tuple[str, ...] = ()
    base: str | None = None
    closes: bool | None = None
    has_prose: bool = False  # on the command's line


class Rejection(Term):
    """Why a command was not carried out. The meaning opens the reply."""

    NO_LABEL = "no-label", "Nothing was started: add the label {label}, then say the command again."
    CLOSED = "closed", "Nothing was started: reopen this first, then say the command again."
    MERGED = "merged", "Nothing was started: this pull request has been merged. Open an issue for more work."
    EDITED = (
        "edited-since",
        "Nothing was started: someone else may have edited the title or description since. "
        "Read it, then say the command again.",
    )
    NO_SUCH_AGENT = "no-such-agent", "Nothing was started: no such agent is set up. Leave `agent:` out."
    NOT_A_PULL = "not-a-pull-request", "{review} is for pull requests that the loop did not open."
    BUSY = "busy", "The agent already works on this. Say {stop}, then {review}."
    OTHER_BASE = (
        "other-base",
        "Nothing was started: the open pull request has another base. "
        "Change the base on the pull request, or leave `base:` out.",
    )
    IN_PROSE = (
        "in-prose",
        "Nothing has changed: that command switches this item to another mode, so it needs a line of "
        "its own. To talk to the agent, leave the keyword out.",
    )
    NOT_RUNNING = "not-running", "Nothing is running here."
    NO_GATE = "no-gate", "Nothing was waiting for {execute} when you wrote that."
    PAUSED = "paused", "This is paused."
    CHANGED = (
        "changed-since",
        "You wrote that before the latest request for approval. Read that, then say {execute}.",
    )
    SUPERSEDED = "superseded", "A later command stands."


def reply_to(ledger: Ledger, rejection: Rejection) -> str | None:
    if rejection is Rejection.SUPERSEDED:
        return None
    by_state = rejection in (Rejection.NOT_A_PULL, Rejection.NOT_RUNNING, Rejection.NO_GATE, Rejection.PAUSED)
    return ledger.word(rejection.meaning) + (f" {ledger.standing.advice}" if by_state else "")


def obey(ledger: Ledger, order: Order) -> Rejection | None:
    """Carry the order out, or leave the ledger as it is and say why not."""
    control = ledger.facts.control
    standing = [control and control.requested_at, ledger.elsewhere and ledger.elsewhere.at]
    sets_state = order.command not in (Command.ADD_COLLABORATOR, Command.REMOVE_COLLABORATOR)
    if sets_state and any(at and order.at < at for at in standing):
        return Rejection.SUPERSEDED
    if rejection := _EFFECTS[order.command](ledger, order):
        return rejection
    if order.budget is not None:
        ledger.set(budget_usd=order.budget)
    comment = order.id if order.source == "comment" else None
    ledger.log(
        Log.COMMAND_RUN, reason=order.command, comment_id=comment, actor=order.actor, detail=order.source
    )
    return None


def _record_command(ledger: Ledger, order: Order) -> None:
    name = ledger.policy.instance.name
    ledger.set(control=Control(order.command, order.source, order.actor, order.at, name), notice=None)
    if order.command in STARTS:  # nothing else claims an item
        ledger.elsewhere = None
        withdraw_claim(ledger)


def why_not_start(ledger: Ledger, order: Order) -> Rejection | None:
    item = ledger.item
    if item is None or (item.is_closed and order.at >= (item.closed_at or order.at)):
        return Rejection.MERGED if item and item.pull and item.pull.merged else Rejection.CLOSED
    if order.command is Command.REVIEW:
        if not item.is_pull:
            return Rejection.NOT_A_PULL
        if ledger.is_active and ledger.facts.run.mode is not Command.REVIEW:
            return Rejection.BUSY
    elif order.source == "comment" and not ledger.policy.is_armed(item):
        return Rejection.NO_LABEL
    if order.agent and order.agent not in ledger.policy.agents:
        return Rejection.NO_SUCH_AGENT
    pull = item.pull or ledger.facts.open_pull
    if order.base and pull and pull.base not in (None, order.base):
        return Rejection.OTHER_BASE
    if edited_by_outsider_since(item, order.at, ledger.policy):
        return Rejection.EDITED
    return None


def _start(ledger: Ledger, order: Order) -> Rejection | None:
    if rejection := why_not_start(ledger, order):
        return rejection
    before, was_running = ledger.facts, ledger.is_running
    closure = ledger.item and ledger.item.closed_at
    mode = Command.DO if order.command in WORKFLOWS and not ledger.policy.has_workflow else order.command
    is_over = before.graph is not None and before.graph.status == "done" and not ledger.gave_up
    goes_on = mode is before.run.mode and not is_over
    leaves_workflow = before.run.mode in WORKFLOWS and not is_over
    if order.has_prose and not goes_on and (leaves_workflow or (ledger.is_active and mode in WORKFLOWS)):
        return Rejection.IN_PROSE
    if not ledger.is_mine:
        ledger.settle_pending(Outcome.ADDRESSED_ELSEWHERE)
    if not goes_on:
        ledger.settle_pending(Outcome.AWAITING_START)  # as after a stop: the next prompt carries it
    id, since = (before.run.id, before.run.since) if ledger.is_active and goes_on else (order.id, order.at)
    # A base and `closes:no` are for one piece of work, which its merge ends.
    merged = next((link.number for link in before.pull_requests[-1:] if link.state == "merged"), None)
    kept = before.run if merged in (None, before.run.after_merge) else Run(after_merge=merged)
    run = Run(
        id=id,
        since=since,
        mode=mode,
        agent=order.agent or before.run.agent,
        after_closure=closure if closure and closure <= order.at else None,
        base=order.base or kept.base,
        closes=kept.closes if order.closes is None else order.closes,
        after_merge=kept.after_merge,
    )
    _record_command(ledger, order)
    ledger.set(run=run, graph=before.graph if goes_on else None, ended=None, fixes=())
    take_snapshot(ledger, order.at)
    ledger.rearm(list(ledger.gave_up), "new-start")
    if not goes_on:
        ledger.withdraw(Cue.EXECUTE, Cue.PHASE)
    # Saying `start` twice is no reason to pay for a second turn.
    news = (run, ledger.facts.snapshot) != (before.run, before.snapshot) or mode is Command.REVIEW
    if news or not was_running:
        ledger.queue(Cue.START.id(order.id))
    return None


def _pause(ledger: Ledger, order: Order) -> Rejection | None:
    if not ledger.is_active:
        return Rejection.NOT_RUNNING
    if not ledger.facts.is_paused:
        ledger.set(set_aside=())
    _record_command(ledger, order)
    ledger.settle_pending(Outcome.SESSION_PAUSED)
    if (said := ledger.said.get(order.id)) and (said.message.body or said.message.notes):
        ledger.put_aside(order.id)
    return None


def _resume(ledger: Ledger, order: Order) -> Rejection | None:
    if not ledger.is_active:
        return Rejection.NOT_RUNNING
    if ledger.facts.is_paused and ledger.facts.has_work_left:
        ledger.queue(Cue.RESUME.id(order.id))
    _record_command(ledger, order)
    return None


def _stop(ledger: Ledger, order: Order) -> Rejection | None:
    # A first control record would make the item a managed one, and so widen the scope.
    if ledger.is_anothers or (ledger.facts.control is None and ledger.policy.instance.mode is not Mode.OPEN):
        return Rejection.NOT_RUNNING
    _record_command(ledger, order)
    ledger.settle_pending(Outcome.AWAITING_START)
    return None


def _execute(ledger: Ledger, order: Order) -> Rejection | None:
    held, position = ledger.facts.held, ledger.facts.graph
    if ledger.is_running and held:
        if order.at < held.at:
            return Rejection.CHANGED
        ledger.set(held=replace(held, released=True))
    elif ledger.is_running and position and position.needs_person:
        ledger.queue(Cue.EXECUTE.id(order.id))  # `run-turn` judges it, since that takes the commits
    else:
        return Rejection.PAUSED if ledger.is_active and not ledger.is_running else Rejection.NO_GATE
    return None


def _add_collaborators(ledger: Ledger, order: Order) -> None:
    ledger.set(collaborators=dict.fromkeys(order.logins, order.at) | ledger.facts.collaborators)


def _remove_collaborators(ledger: Ledger, order: Order) -> None:
    kept = {login: at for login, at in ledger.facts.collaborators.items() if login not in order.logins}
    ledger.set(collaborators=kept)


_EFFECTS: dict[Command, Callable[[Ledger, Order], Rejection | None]] = {
    **dict.fromkeys(STARTS, _start),
    Command.PAUSE: _pause,
    Command.RESUME: _resume,
    Command.STOP: _stop,
    Command.CLEANUP: _stop,
    Command.EXECUTE: _execute,
    Command.ADD_COLLABORATOR: _add_collaborators,
    Command.REMOVE_COLLABORATOR: _remove_collaborators,
}
