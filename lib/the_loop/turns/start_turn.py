"""The first half of a turn: ready the checkout, ask the agent, and journal its answer."""

import os
import sys
from datetime import timedelta

from msgspec.structs import replace

from the_loop.agents.known_secrets import redactor
from the_loop.agents.protocol import Answer, Request
from the_loop.agents.run import run_agent
from the_loop.base.errors import LoopError
from the_loop.base.package_data import shipped
from the_loop.git.branch import Branch, NoBase
from the_loop.git.checkout import Checkout
from the_loop.git.workspace import workspace
from the_loop.model.ending import Ending
from the_loop.model.outcomes import Log, Notice, Outcome, Wait
from the_loop.model.record import WORKFLOWS
from the_loop.model.session import Turn
from the_loop.model.thread import AuthorRole
from the_loop.model.triggers import Trigger
from the_loop.model.usage import Usage
from the_loop.rules.desired_state import is_wanted
from the_loop.rules.item_update import ItemUpdate
from the_loop.state import log
from the_loop.state.files import now
from the_loop.state.items import change
from the_loop.state.sessions import end_wait
from the_loop.state.transcripts import new_transcript
from the_loop.text.keywords import Command
from the_loop.turns.context import OUTAGES, Delay, TurnContext
from the_loop.turns.finish_turn import move_on
from the_loop.turns.prompt import Prompts, next_context
from the_loop.turns.trial_turn import trial_problem

# Something that kills every run, such as a lack of memory, must not be paid for without end.
MOST_INTERRUPTIONS = 20
# The operator may lift a limit before the time that it names, and a refused request costs nothing.
LONGEST_LIMIT_WAIT = timedelta(hours=1)


def take_turn(ctx: TurnContext, update: ItemUpdate, prompts: Prompts) -> None:
    """Go on with the journal's turn, or begin one; or move the workflow, where that needs no agent."""
    record, old = update.record, ctx.session.turn
    turn = old or Turn(os.urandom(8).hex(), record.turns + 1, record.run.id, tuple(update.unparked))
    if not ctx.session.continues(record):
        ctx.forget(turns=record.turns, agent=record.run.agent, notes="")
    try:
        if turn.interruptions >= MOST_INTERRUPTIONS:
            raise LoopError(f"the turn was killed {turn.interruptions} times in a row")
        update, branch = _prepare(ctx, update)
        if not (update.unparked and is_wanted(turn.run, update)):
            return
        if not old and record.run.mode in WORKFLOWS and move_on(ctx, update, branch):
            return
        if not old and _pause_if_spent(ctx, update):
            return
        turn, answer = _ask(ctx, update, branch, turn, prompts)
    except OUTAGES:
        raise
    except LoopError as error:
        ctx.save(repository=None)
        answer = Answer(Ending.FAILED, str(error))
    _journal(ctx, replace(turn, usage=turn.usage + answer.usage), answer, is_new=old is None)


def _prepare(ctx: TurnContext, update: ItemUpdate) -> tuple[ItemUpdate, Branch]:
    """Bring the checkout up to date, and the waiting input with it."""
    branch = ctx.branch(update)
    try:
        tips = branch.fetch()
    except NoBase:  # the default branch may have been renamed
        branch = ctx.branch(update, afresh=True)
        tips = branch.fetch()
    # A stranger's push to their fork must not set the agent to work on it, by way of a check or a bot.
    strayed = branch.is_fork and tips.last_seen != tips.published
    with change(ctx.config, ctx.ref) as update:
        for id in list(update.pending):
            failure, said = update.failed_checks.get(id), update.comments.get(id)
            is_automatic = failure or (said and said.role is AuthorRole.BOT)
            if (strayed and is_automatic) or (failure and failure.check.sha != tips.published):
                update.settle(id, Outcome.HEAD_MOVED)
    if not update.unparked:
        return update, branch
    conflict = branch.prepare(tips)
    reviews = update.record.run.mode is Command.REVIEW
    if not reviews and (branch.checkout.is_untouched or not ctx.session.set_up):
        branch.set_up(tips, ctx.watch(update.record.run.id))
        ctx.save(set_up=True)
    with change(ctx.config, ctx.ref) as update:
        if conflict and update.unparked and not reviews:
            sha = tips.base if conflict == "base" else tips.published or ""
            update.queue(Trigger.MERGE.id(f"{conflict}:{sha[:12]}"))
    return update, branch


def _pause_if_spent(ctx: TurnContext, update: ItemUpdate) -> bool:
    if update.policy.spent(update.record.usage) < update.budget_usd:
        return False
    with change(ctx.config, ctx.ref) as update:
        update.pause_at_limit(Notice.OVER_BUDGET, next(reversed(update.pending), ""))
    return True


def _ask(
    ctx: TurnContext, update: ItemUpdate, branch: Branch, turn: Turn, prompts: Prompts
) -> tuple[Turn, Answer]:
    config, ref, session = ctx.config, ctx.ref, ctx.session
    context = next_context(config, update, session)
    critic = context.phase.critic if context.phase else None
    spec = config.agent.named(critic or update.record.run.agent)
    turn = replace(turn, critic=critic, inputs=tuple(each.id for each in context.inputs))
    if spec is None:
        return turn, Answer(
            Ending.FAILED, f"the agent {critic or update.record.run.agent} is not in agent.others"
        )
    if not session.conversation:
        ctx.save(spent=Usage())
    if (
        turn.sandbox_failed
        and not config.agent.launcher
        and (problem := trial_problem(workspace(config, ref), spec))
    ):
        return turn, Answer(Ending.UNAVAILABLE, problem, sandbox_failed=True)
    used = update.record.usage + turn.usage
    request = Request(
        prompts.render(context),
        conversation=None if critic else session.conversation,
        spent=Usage() if critic else ctx.session.spent,
        budget_usd=max(update.budget_usd - used.usd, 0.01),
        budget_tokens=update.policy.tokens_for(update.budget_usd) - used.unpriced_tokens,
        read_only=bool(critic) or context.mode is Command.REVIEW,
        hooks=_hooks(ctx) if context.phase and not critic else {},
    )
    shown = () if critic else (*turn.shown, *context.shown) if turn.reminder is not None else context.shown
    turn = replace(turn, shown=shown, interruptions=turn.interruptions + 1)
    if not request.read_only:
        branch.begin_work()
    ctx.save(turn=turn)
    end_wait(config.root, ref)
    reason = "reminded" if turn.reminder is not None else "continued" if context.interrupted else "new"
    log.note(config.root, Log.TURN_STARTED, ref=ref, turn=turn.id, reason=reason, actor=critic)
    return turn, run_agent(
        workspace(
            config, ref, THE_LOOP_TURN_ID=turn.id, THE_LOOP_SESSION_ID=turn.id if critic else session.id
        ),
        spec,
        request,
        new_transcript(config.root, ref, f"{turn.number:06}-{turn.id}"),
        on_conversation=lambda id: None if critic else ctx.save(conversation=id),
        should_stop=ctx.watch(turn.run),
    )


def _hooks(ctx: TurnContext) -> dict[str, tuple[str, ...]]:
    """What an agent is handed in a workflow. They only advise: the toolkit judges the gate itself."""

    def argv(name: str) -> tuple[str, ...]:
        return (sys.executable, "-I", str(shipped("hooks") / name), str(ctx.config.file), str(ctx.ref))

    return {"SessionStart": argv("session_start.py"), "Stop": argv("stop.py")}


def _journal(ctx: TurnContext, turn: Turn, answer: Answer, *, is_new: bool) -> None:
    # Paths as the repository has them: where the checkout lies is nobody's business.
    text = answer.text.replace(f"{workspace(ctx.config, ctx.ref).checkout}/", "")
    text = redactor(ctx.config).redact(text)
    spent = ctx.session.spent if turn.critic else ctx.session.spent + answer.usage
    if answer.ending is Ending.ANSWERED and not turn.critic:
        checkout = Checkout(ctx.config, ctx.ref)
        checkout.save(replace(checkout.state, for_agent=()))
    if turn.reminder is not None:  # however this run went, the first answer stands
        more = text if answer.ending is Ending.ANSWERED else ""
        text = f"{turn.text}\n\n{more}".strip()
        ctx.save(turn=replace(turn, ending=Ending.ANSWERED, text=text), spent=spent)
    elif answer.ending is Ending.UNAVAILABLE and not turn.critic:
        ctx.save(turn=replace(turn, interruptions=0, sandbox_failed=answer.sandbox_failed), spent=spent)
        raise Delay(
            Wait.AGENT_UNAVAILABLE, text, answer.retry_at and min(answer.retry_at, now() + LONGEST_LIMIT_WAIT)
        )
    elif answer.ending is Ending.FORGOTTEN and ctx.session.conversation and not turn.critic:
        ctx.forget(turn=None if is_new and turn.usage == Usage() else turn)
    else:
        ctx.save(turn=replace(turn, ending=answer.ending, text=text), spent=spent)
