"""The second half of a turn: see what is left out, publish the rest, and record it all in one write."""

from msgspec.structs import replace

from the_loop.agents.protocol import Ending
from the_loop.base.errors import LoopError
from the_loop.git.branch import Branch, Push
from the_loop.model.left_out import Leftover, Reason, describe
from the_loop.model.log_entry import Level
from the_loop.model.outcomes import Log, Notice, Wait
from the_loop.model.session import Turn
from the_loop.model.usage import Usage
from the_loop.rules.item_update import Ledger
from the_loop.state.items import change, forge_now
from the_loop.text.agent_reply import Reply, read_reply
from the_loop.text.keywords import Command
from the_loop.text.sanitize_outgoing import block
from the_loop.turns.context import BLAMELESS, Delay, Desk
from the_loop.turns.publish_commits import Work, push_branch
from the_loop.turns.repo_checks import Checks
from the_loop.turns.turn_outcome import asked_on, is_spoken_to, note_push, post_answer, reply_of
from the_loop.turns.workflow_step import Move

_LIMITS = {
    Ending.TIMED_OUT: Notice.TIMED_OUT,
    Ending.STALLED: Notice.STALLED,
    Ending.OVER_BUDGET: Notice.OVER_BUDGET,
}
# After these, the agent's commits are published only if it makes them again.
_TO_REDO = (Reason.BROKEN, Reason.CONFLICT)


def conclude(desk: Desk, ledger: Ledger, turn: Turn) -> Ending | None:
    """None if the journal has changed instead, and the turn goes on from there."""
    stopped, reply = desk.watch(turn.run), reply_of(ledger, turn)
    ending = Ending.STOPPED if stopped() else Ending(turn.ending or "")
    # A critic that could not run is a deviation in the log, and no reason to hold the item up.
    counts = ending is Ending.ANSWERED or (turn.critic and ending not in (Ending.STOPPED, Ending.OVER_BUDGET))
    work = None
    if counts and ledger.facts.run.mode is not Command.REVIEW:
        try:
            work = Work(desk, turn, stopped)
            if _remind(desk, ledger, turn, work.branch, work.left_out):
                return None
            work.collect()
            if _remind(desk, ledger, turn, work.branch, []):
                return None
            work.judge(reply)
        except BLAMELESS:
            raise
        except LoopError as error:  # such as a harness config that has been broken meanwhile
            desk.save(turn=replace(turn, ending=Ending.FAILED, text=str(error), critic=None))
            return None
        if stopped():
            ending, counts = Ending.STOPPED, False
        else:
            work.push(reply)
    if ending is Ending.STOPPED:
        desk.save(turn=replace(turn, ending=ending))
    with change(desk.config, desk.ref) as ledger:
        _account(ledger, turn, ending)
        if counts:
            _post(desk, ledger, turn, reply, work)
            ledger.deliver(turn.inputs, turn.id)
            if work:
                work.record(ledger, reply)
        elif ending in _LIMITS:
            ledger.deliver(turn.inputs, turn.id)
            ledger.pause_at_limit(_LIMITS[ending], turn.id)
        elif ending is not Ending.STOPPED:
            _fail(ledger, turn)
    return Ending.ANSWERED if counts else ending


def _remind(desk: Desk, ledger: Ledger, turn: Turn, branch: Branch, left_out: list[Leftover]) -> bool:
    """Send the agent back, once a turn, if some of its work would not be published."""
    to_redo = any(each.reason in _TO_REDO for each in branch.checkout.state.for_agent)
    can_pay = ledger.policy.spent(ledger.facts.usage + turn.usage) < ledger.budget_usd
    if turn.reminder is not None or turn.critic or not (can_pay and (left_out or to_redo)):
        return False
    desk.save(turn=replace(turn, ending=None, reminder=tuple(describe(left_out)), interruptions=0))
    return True


def _post(desk: Desk, ledger: Ledger, turn: Turn, reply: Reply, work: Work | None) -> None:
    """The phases run on quietly: the agent speaks when it was spoken to, or when a person should know."""
    remarks = work.remarks() if work else ""
    is_quiet = ledger.facts.graph is not None and not (reply.question or remarks or (work and work.speaks))
    if not turn.critic and (not is_quiet or is_spoken_to(ledger, turn, desk.session.told)):
        post_answer(ledger, turn, reply, remarks)


def _account(ledger: Ledger, turn: Turn, ending: Ending) -> None:
    ledger.set(turns=turn.number)
    if turn.usage != Usage():
        ledger.set(usage=ledger.facts.usage + turn.usage, last_usage=turn.usage)
    if ledger.facts.notice is Notice.DELAYED:
        ledger.set(notice=None)
    level: Level = "info" if ending in (Ending.ANSWERED, Ending.STOPPED) else "error"
    detail = None if level == "info" else turn.text[-2000:]
    ledger.log(
        Log.TURN_ENDED, level, turn=turn.id, reason=ending, usage=turn.usage, actor=turn.critic, detail=detail
    )


def _fail(ledger: Ledger, turn: Turn) -> None:
    if ledger.fail(turn.inputs):
        stands = ledger.standing  # it is not `Failed` while newer input waits
        advice = stands.advice if stands.state == "Failed" else ledger.word("{again} tries it again.")
        text = f"The turn failed {ledger.policy.max_retries} times, so the-loop has given up. {advice}"
        ledger.post(f"gave-up-{turn.id}", f"{text}\n\n{block(turn.text[-1500:])}", asked_on(ledger, turn))


def move_on(desk: Desk, ledger: Ledger, branch: Branch) -> bool:
    """Make the workflow's next move if it needs no agent, such as entering the graph or passing a gate."""
    move = Move(desk, ledger, branch, Checks(branch, desk.watch(ledger.facts.run.id)))
    if not move.without_agent():
        return False
    return commit_move(desk, ledger, branch, move)


def commit_move(desk: Desk, ledger: Ledger, branch: Branch, move: Move, *, with_work: bool = False) -> bool:
    """A move that rests on work in the checkout stands only if that work is pushed."""
    logged = (with_work or move.log_is_due) and move.write_log()
    push = push_branch(ledger, branch) if logged or with_work else None
    if with_work and not (push and push.is_out):
        return False
    desk.save(notes=move.notes or ("" if move.walk.entered else desk.session.notes))
    with change(desk.config, desk.ref) as ledger:
        move.apply(ledger, push if push and push.is_out else None)
        if push and push.result == "delayed":
            ledger.set(unpushed="log")
    return True


def push_again(desk: Desk, ledger: Ledger) -> None:
    """Push what a failing server or changes to CI files have held back, along with the gate's verdict."""
    record, reply = ledger.facts, read_reply(desk.session.unproposed)
    turn = Turn(f"release-{record.turns}", record.turns, record.run.id, (), text=desk.session.unproposed)
    stopped = desk.watch(turn.run)
    try:
        work = Work(desk, turn, stopped)
        work.collect()
        if record.unpushed != "log":
            work.judge(reply)
    except BLAMELESS:
        raise
    except LoopError as error:
        with change(desk.config, desk.ref) as ledger:
            note_push(ledger, Push("refused", detail=str(error)), turn, forge_now(desk.config.root))
        return
    if stopped():
        return
    push = work.push(reply)
    with change(desk.config, desk.ref) as ledger:
        work.record(ledger, reply if record.unpushed != "log" else Reply(""))
        if push.result == "delayed" and ledger.facts.notice is not Notice.PUSH_DELAYED:
            # The key stays the same until a push succeeds, so this is posted once.
            ledger.notify(Notice.PUSH_DELAYED, f"{turn.run}-{work.published}", block(push.detail))
    if push.result == "delayed":
        raise Delay(Wait.PUSH_FAILING, push.detail)
