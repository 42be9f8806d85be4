"""The first half of a turn: ready the checkout, ask the agent, and journal its answer."""

import os
import sys
from datetime import timedelta

from msgspec.structs import replace

from the_loop.admin.doctor.trial_turn import trial_problem
from the_loop.agents.known_secrets import redactor
from the_loop.agents.protocol import Answer, Ending, Request
from the_loop.base.errors import LoopError
from the_loop.base.package_data import shipped
from the_loop.git.branch import Branch, NoBase
from the_loop.git.checkout import Checkout
from the_loop.model.outcomes import Log, Notice, Outcome, Wait
from the_loop.model.record import WORKFLOWS
from the_loop.model.session import Turn
from the_loop.model.thread import Voice
from the_loop.model.triggers import Cue
from the_loop.model.usage import Usage
from the_loop.rules.desired_state import is_wanted
from the_loop.rules.item_update import Ledger
from the_loop.sandbox.run import run_agent
from the_loop.sandbox.workspace import workspace
from the_loop.state import log
from the_loop.state.files import now
from the_loop.state.items import change
from the_loop.state.sessions import end_wait
from the_loop.state.transcripts import new_transcript
from the_loop.text.keywords import Command
from the_loop.turns.context import BLAMELESS, Delay, Desk
from the_loop.turns.finish_turn import move_on
from the_loop.turns.prompt import Prompts, next_context
from the_loop.turns.reminder import prompt_for

# Something that kills every run, such as a lack of memory, must not be paid for without end.
MOST_INTERRUPTIONS = 20
# The operator may lift a limit before the time that it names, and a refused request costs nothing.
LONGEST_LIMIT_WAIT = timedelta(hours=1)


def take_turn(desk: Desk, ledger: Ledger, prompts: Prompts) -> None:
    """Go on with the journal's turn, or begin one; or move the workflow, where that needs no agent."""
    record, old = ledger.facts, desk.session.turn
    turn = old or Turn(os.urandom(8).hex(), record.turns + 1, record.run.id, tuple(ledger.unparked))
    if not desk.session.continues(record):
        desk.forget(turns=record.turns, agent=record.run.agent, notes="")
    try:
        if turn.interruptions >= MOST_INTERRUPTIONS:
            raise LoopError(f"the turn was killed {turn.interruptions} times in a row")
        ledger, branch = _prepare(desk, ledger)
        if not (ledger.unparked and is_wanted(turn.run, ledger)):
            return
        if not old and record.run.mode in WORKFLOWS and move_on(desk, ledger, branch):
            return
        if not old and _pause_if_spent(desk, ledger):
            return
        turn, answer = _ask(desk, ledger, branch, turn, prompts)
    except BLAMELESS:
        raise
    except LoopError as error:
        desk.save(repository=None)
        answer = Answer(Ending.FAILED, str(error))
    _journal(desk, replace(turn, usage=turn.usage + answer.usage), answer, is_new=old is None)


def _prepare(desk: Desk, ledger: Ledger) -> tuple[Ledger, Branch]:
    """Bring the checkout up to date, and the waiting input with it."""
    branch = desk.branch(ledger)
    try:
        tips = branch.fetch()
    except NoBase:  # the default branch may have been renamed
        branch = desk.branch(ledger, afresh=True)
        tips = branch.fetch()
    # A stranger's push to their fork must not set the agent to work on it, by way of a check or a bot.
    strayed = branch.is_fork and tips.last_seen != tips.published
    with change(desk.config, desk.ref) as ledger:
        for id in list(ledger.pending):
            failure, said = ledger.failures.get(id), ledger.said.get(id)
            is_automatic = failure or (said and said.voice is Voice.BOT)
            if (strayed and is_automatic) or (failure and failure.check.sha != tips.published):
                ledger.settle(id, Outcome.HEAD_MOVED)
    if not ledger.unparked:
        return ledger, branch
    conflict = branch.prepare(tips)
    reviews = ledger.facts.run.mode is Command.REVIEW
    if not reviews and (branch.checkout.is_untouched or not desk.session.set_up):
        branch.set_up(tips, desk.watch(ledger.facts.run.id))
        desk.save(set_up=True)
    with change(desk.config, desk.ref) as ledger:
        if conflict and ledger.unparked and not reviews:
            sha = tips.base if conflict == "base" else tips.published or ""
            ledger.queue(Cue.MERGE.id(f"{conflict}:{sha[:12]}"))
    return ledger, branch


def _pause_if_spent(desk: Desk, ledger: Ledger) -> bool:
    if ledger.policy.spent(ledger.facts.usage) < ledger.budget_usd:
        return False
    with change(desk.config, desk.ref) as ledger:
        ledger.pause_at_limit(Notice.OVER_BUDGET, next(reversed(ledger.pending), ""))
    return True


def _ask(desk: Desk, ledger: Ledger, branch: Branch, turn: Turn, prompts: Prompts) -> tuple[Turn, Answer]:
    config, ref, session = desk.config, desk.ref, desk.session
    context = next_context(config, ledger, session)
    critic = context.phase.critic if context.phase else None
    spec = config.agent.named(critic or ledger.facts.run.agent)
    turn = replace(turn, critic=critic, inputs=tuple(each.id for each in context.inputs))
    if spec is None:
        return turn, Answer(
            Ending.FAILED, f"the agent {critic or ledger.facts.run.agent} is not in agent.others"
        )
    if not session.conversation:
        desk.save(spent=Usage())
    if (
        turn.sandbox_failed
        and not config.agent.launcher
        and (problem := trial_problem(workspace(config, ref), spec))
    ):
        return turn, Answer(Ending.UNAVAILABLE, problem, sandbox_failed=True)
    used = ledger.facts.usage + turn.usage
    request = Request(
        prompt_for(prompts, context, turn, branch.checkout.state, remembers=bool(session.conversation)),
        conversation=None if critic else session.conversation,
        spent=Usage() if critic else desk.session.spent,
        budget_usd=max(ledger.budget_usd - used.usd, 0.01),
        budget_tokens=ledger.policy.tokens_for(ledger.budget_usd) - used.unpriced_tokens,
        read_only=bool(critic) or context.mode is Command.REVIEW,
        hooks=_hooks(desk) if context.phase and not critic else {},
    )
    shown = () if critic else (*turn.shown, *context.shown) if turn.reminder is not None else context.shown
    turn = replace(turn, shown=shown, interruptions=turn.interruptions + 1)
    if not request.read_only:
        branch.begin_work()
    desk.save(turn=turn)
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
        on_conversation=lambda id: None if critic else desk.save(conversation=id),
        should_stop=desk.watch(turn.run),
    )


def _hooks(desk: Desk) -> dict[str, tuple[str, ...]]:
    """What an agent is handed in a workflow. They only advise: the toolkit judges the gate itself."""

    def argv(name: str) -> tuple[str, ...]:
        return (sys.executable, "-I", str(shipped("hooks") / name), str(desk.config.file), str(desk.ref))

    return {"SessionStart": argv("session_start.py"), "Stop": argv("stop.py")}


def _journal(desk: Desk, turn: Turn, answer: Answer, *, is_new: bool) -> None:
    # Paths as the repository has them: where the checkout lies is nobody's business.
    text = answer.text.replace(f"{workspace(desk.config, desk.ref).checkout}/", "")
    text = redactor(desk.config).redact(text)
    spent = desk.session.spent if turn.critic else desk.session.spent + answer.usage
    if answer.ending is Ending.ANSWERED and not turn.critic:
        checkout = Checkout(desk.config, desk.ref)
        checkout.save(replace(checkout.state, for_agent=()))
    if turn.reminder is not None:  # however this run went, the first answer stands
        more = text if answer.ending is Ending.ANSWERED else ""
        text = f"{turn.text}\n\n{more}".strip()
        desk.save(turn=replace(turn, ending=Ending.ANSWERED, text=text), spent=spent)
    elif answer.ending is Ending.UNAVAILABLE and not turn.critic:
        desk.save(turn=replace(turn, interruptions=0, sandbox_failed=answer.sandbox_failed), spent=spent)
        raise Delay(
            Wait.AGENT_UNAVAILABLE, text, answer.retry_at and min(answer.retry_at, now() + LONGEST_LIMIT_WAIT)
        )
    elif answer.ending is Ending.FORGOTTEN and desk.session.conversation and not turn.critic:
        desk.forget(turn=None if is_new and turn.usage == Usage() else turn)
    else:
        desk.save(turn=replace(turn, ending=answer.ending, text=text), spent=spent)
