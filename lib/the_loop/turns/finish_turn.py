"""The second half of a turn: see what is left out, publish the rest, and record it all in one write."""

from msgspec.structs import replace

from the_loop.base.errors import LoopError
from the_loop.git.branch import Branch
from the_loop.model.ending import Ending
from the_loop.model.left_out import Leftover, Reason, describe
from the_loop.model.log_entry import Level
from the_loop.model.outcomes import Log, Notice, Wait
from the_loop.model.push import Push
from the_loop.model.session import Turn
from the_loop.model.usage import Usage
from the_loop.rules.item_update import ItemUpdate
from the_loop.state.items import change, forge_now
from the_loop.text.agent_reply import Reply, read_reply
from the_loop.text.keywords import Command
from the_loop.text.sanitize_outgoing import block
from the_loop.turns.context import OUTAGES, Delay, TurnContext
from the_loop.turns.publish_commits import Work, push_branch
from the_loop.turns.repo_checks import Checks
from the_loop.turns.turn_outcome import asked_on, is_spoken_to, note_push, post_answer, reply_of
from the_loop.turns.workflow_step import WorkflowStep

_LIMITS = {
    Ending.TIMED_OUT: Notice.TIMED_OUT,
    Ending.STALLED: Notice.STALLED,
    Ending.OVER_BUDGET: Notice.OVER_BUDGET,
}
# After these, the agent's commits are published only if it makes them again.
_TO_REDO = (Reason.BROKEN, Reason.CONFLICT)


def conclude(ctx: TurnContext, update: ItemUpdate, turn: Turn) -> Ending | None:
    """None if the journal has changed instead, and the turn goes on from there."""
    stopped, reply = ctx.watch(turn.run), reply_of(update, turn)
    ending = Ending.STOPPED if stopped() else Ending(turn.ending or "")
    # A critic that could not run is a deviation in the log, and no reason to hold the item up.
    counts = ending is Ending.ANSWERED or (turn.critic and ending not in (Ending.STOPPED, Ending.OVER_BUDGET))
    work = None
    if counts and update.record.run.mode is not Command.REVIEW:
        try:
            work = Work(ctx, turn, stopped)
            if _remind(ctx, update, turn, work.branch, work.left_out):
                return None
            work.collect()
            if _remind(ctx, update, turn, work.branch, []):
                return None
            work.judge(reply)
        except OUTAGES:
            raise
        except LoopError as error:  # such as a harness config that has been broken meanwhile
            ctx.save(turn=replace(turn, ending=Ending.FAILED, text=str(error), critic=None))
            return None
        if stopped():
            ending, counts = Ending.STOPPED, False
        else:
            work.push(reply)
    if ending is Ending.STOPPED:
        ctx.save(turn=replace(turn, ending=ending))
    with change(ctx.config, ctx.ref) as update:
        _account(update, turn, ending)
        if counts:
            _post(ctx, update, turn, reply, work)
            update.deliver(turn.inputs, turn.id)
            if work:
                work.record(update, reply)
        elif ending in _LIMITS:
            update.deliver(turn.inputs, turn.id)
            update.pause_at_limit(_LIMITS[ending], turn.id)
        elif ending is not Ending.STOPPED:
            _fail(update, turn)
    return Ending.ANSWERED if counts else ending


def _remind(
    ctx: TurnContext, update: ItemUpdate, turn: Turn, branch: Branch, left_out: list[Leftover]
) -> bool:
    """Send the agent back, once a turn, if some of its work would not be published."""
    to_redo = any(each.reason in _TO_REDO for each in branch.checkout.state.for_agent)
    can_pay = update.policy.spent(update.record.usage + turn.usage) < update.budget_usd
    if turn.reminder is not None or turn.critic or not (can_pay and (left_out or to_redo)):
        return False
    ctx.save(turn=replace(turn, ending=None, reminder=tuple(describe(left_out)), interruptions=0))
    return True


def _post(ctx: TurnContext, update: ItemUpdate, turn: Turn, reply: Reply, work: Work | None) -> None:
    """The phases run on quietly: the agent speaks when it was spoken to, or when a person should know."""
    remarks = work.remarks() if work else ""
    is_quiet = update.record.graph is not None and not (reply.question or remarks or (work and work.speaks))
    if not turn.critic and (not is_quiet or is_spoken_to(update, turn, ctx.session.sent_to_agent)):
        post_answer(update, turn, reply, remarks)


def _account(update: ItemUpdate, turn: Turn, ending: Ending) -> None:
    update.record = replace(update.record, turns=turn.number)
    if turn.usage != Usage():
        update.record = replace(update.record, usage=update.record.usage + turn.usage, last_usage=turn.usage)
    if update.record.notice is Notice.DELAYED:
        update.record = replace(update.record, notice=None)
    level: Level = "info" if ending in (Ending.ANSWERED, Ending.STOPPED) else "error"
    detail = None if level == "info" else turn.text[-2000:]
    update.log(
        Log.TURN_ENDED, level, turn=turn.id, reason=ending, usage=turn.usage, actor=turn.critic, detail=detail
    )


def _fail(update: ItemUpdate, turn: Turn) -> None:
    if update.fail(turn.inputs):
        stands = update.status  # it is not `Failed` while newer input waits
        advice = stands.advice if stands.state == "Failed" else update.fill_in("{again} tries it again.")
        text = f"The turn failed {update.policy.max_retries} times, so the-loop has given up. {advice}"
        update.post(f"gave-up-{turn.id}", f"{text}\n\n{block(turn.text[-1500:])}", asked_on(update, turn))


def move_on(ctx: TurnContext, update: ItemUpdate, branch: Branch) -> bool:
    """Make the workflow's next move if it needs no agent, such as entering the graph or passing a gate."""
    step = WorkflowStep(ctx, update, branch, Checks(branch, ctx.watch(update.record.run.id)))
    if not step.without_agent():
        return False
    return commit_move(ctx, update, branch, step)


def commit_move(
    ctx: TurnContext, update: ItemUpdate, branch: Branch, step: WorkflowStep, *, with_work: bool = False
) -> bool:
    """A move that rests on work in the checkout stands only if that work is pushed."""
    logged = (with_work or step.log_is_due) and step.write_log()
    push = push_branch(update, branch) if logged or with_work else None
    if with_work and not (push and push.is_out):
        return False
    ctx.save(notes=step.notes or ("" if step.interpreter.entered else ctx.session.notes))
    with change(ctx.config, ctx.ref) as update:
        step.apply(update, push if push and push.is_out else None)
        if push and push.result == "delayed":
            update.record = replace(update.record, unpushed="log")
    return True


def push_again(ctx: TurnContext, update: ItemUpdate) -> None:
    """Push what a failing server or changes to CI files have held back, along with the gate's verdict."""
    record, reply = update.record, read_reply(ctx.session.unproposed)
    turn = Turn(f"release-{record.turns}", record.turns, record.run.id, (), text=ctx.session.unproposed)
    stopped = ctx.watch(turn.run)
    try:
        work = Work(ctx, turn, stopped)
        work.collect()
        if record.unpushed != "log":
            work.judge(reply)
    except OUTAGES:
        raise
    except LoopError as error:
        with change(ctx.config, ctx.ref) as update:
            note_push(update, Push("refused", detail=str(error)), turn, forge_now(ctx.config.root))
        return
    if stopped():
        return
    push = work.push(reply)
    with change(ctx.config, ctx.ref) as update:
        work.record(update, reply if record.unpushed != "log" else Reply(""))
        if push.result == "delayed" and update.record.notice is not Notice.PUSH_DELAYED:
            # The key stays the same until a push succeeds, so this is posted once.
            update.notify(Notice.PUSH_DELAYED, f"{turn.run}-{work.published}", block(push.detail))
    if push.result == "delayed":
        raise Delay(Wait.PUSH_FAILING, push.detail)
