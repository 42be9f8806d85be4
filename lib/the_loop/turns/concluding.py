"""The second half of a turn: judge the gate, push, and commit it all in one write of the record."""

from collections.abc import Callable

from msgspec.structs import replace

from the_loop.agents.protocol import Ending
from the_loop.rules.decision import Level
from the_loop.rules.errors import LoopError
from the_loop.rules.inputs import comes_from_forge
from the_loop.rules.keywords import Command
from the_loop.rules.ledger import Ledger
from the_loop.rules.posting import block
from the_loop.rules.reply import Reply, read_reply
from the_loop.rules.session import Turn
from the_loop.rules.usage import Usage
from the_loop.rules.vocabulary import Log, Notice
from the_loop.state.items import change, forge_now
from the_loop.turns.branch import Branch, Push
from the_loop.turns.desk import BLAMELESS, Desk
from the_loop.turns.phases import Move
from the_loop.turns.publish import asked_on, is_released, note_push, post_answer, reply_of
from the_loop.turns.pull_request import propose

_LIMITS = {
    Ending.TIMED_OUT: Notice.TIMED_OUT,
    Ending.STALLED: Notice.STALLED,
    Ending.OVER_BUDGET: Notice.OVER_BUDGET,
}


def conclude(desk: Desk, ledger: Ledger, turn: Turn) -> Ending | None:
    """None if the journal has changed instead, and is to be concluded afresh."""
    stopped, reply = desk.watch(turn.run), reply_of(ledger, turn)
    ending = Ending.STOPPED if stopped() else Ending(turn.ending or "")
    # A critic that could not run is a deviation in the log, and no reason to hold the item up.
    counts = ending is Ending.ANSWERED or (turn.critic and ending not in (Ending.STOPPED, Ending.OVER_BUDGET))
    branch = move = push = None
    if counts and ledger.facts.run.mode is not Command.REVIEW:
        branch = desk.branch(ledger, afresh=not ledger.facts.open_pull)
        try:
            move = _judge(desk, ledger, branch, turn, reply, stopped)
        except BLAMELESS:
            raise
        except LoopError as error:  # such as a harness config that has been broken meanwhile
            desk.save(turn=replace(turn, ending=Ending.FAILED, text=str(error), critic=None))
            return None
        push = None if stopped() else _push(ledger, branch)
        if push is None:
            ending, counts = Ending.STOPPED, False
        elif push.result == "held" and not (desk.session.unproposed and ledger.facts.held):
            desk.save(unproposed=turn.text)
        elif move and push.is_out:
            desk.save(notes=move.notes)
    with change(desk.config, desk.ref) as ledger:
        _account(ledger, turn, ending)
        if counts:
            # The phases run on quietly; the agent speaks when it was spoken to, or needs a person.
            silent = move and not (reply.question or move.speaks or any(map(comes_from_forge, turn.inputs)))
            if not (silent or turn.critic):
                post_answer(ledger, turn, reply)
            if branch and push:
                note_push(ledger, push, turn, forge_now(desk.config.root))
                propose(ledger, branch, push, Reply("") if turn.critic else reply, turn.id)
            ledger.deliver(turn.inputs, turn.id)
            if move and push and push.is_out:
                move.apply(ledger, push)
        elif ending in _LIMITS:
            ledger.deliver(turn.inputs, turn.id)
            ledger.pause_at_limit(_LIMITS[ending], turn.id)
        elif ending is not Ending.STOPPED:
            _fail(ledger, turn)
    return Ending.ANSWERED if counts else ending


def _judge(
    desk: Desk, ledger: Ledger, branch: Branch, turn: Turn, reply: Reply, stopped: Callable[[], bool]
) -> Move | None:
    if ledger.facts.graph is None:
        return None
    move = Move(desk, ledger, branch, stopped)
    if turn.critic:
        move.after_critic(Ending(turn.ending or ""), reply)
    elif head := branch.checkout.collect(branch.tips()):
        move.after_turn(head, reply)
    else:
        return None
    if not stopped():
        move.write_log()
    return move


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
        advice = ledger.policy.word("Once the cause is fixed, comment {start} to try again.")
        text = f"The turn failed {ledger.policy.max_retries} times, so the-loop has given up. {advice}"
        ledger.post(f"gave-up-{turn.id}", f"{text}\n\n{block(turn.text[-1500:])}", asked_on(ledger, turn))


def move_on(desk: Desk, ledger: Ledger, branch: Branch) -> bool:
    """Make the workflow's next move if it needs no agent, such as entering the graph or passing a gate."""
    move = Move(desk, ledger, branch, desk.watch(ledger.facts.run.id))
    if not move.without_agent():
        return False
    return commit_move(desk, ledger, branch, move)


def commit_move(desk: Desk, ledger: Ledger, branch: Branch, move: Move, *, with_work: bool = False) -> bool:
    """A move that rests on work in the checkout stands only if that work is pushed."""
    logged = (with_work or move.log_is_due) and move.write_log()
    push = _push(ledger, branch) if logged or with_work else None
    if with_work and not (push and push.is_out):
        return False
    desk.save(notes=move.notes or ("" if move.walk.entered else desk.session.notes))
    with change(desk.config, desk.ref) as ledger:
        move.apply(ledger, push if push and push.is_out else None)
    return True


def _push(ledger: Ledger, branch: Branch) -> Push:
    try:
        return branch.push(lambda changes: is_released(ledger, changes))
    except BLAMELESS:
        raise
    except LoopError as error:
        return Push("refused", detail=str(error))


def push_released(desk: Desk, ledger: Ledger) -> None:
    """A person has let the held changes to CI files through. The gate's verdict was held back with them."""
    branch = desk.branch(ledger)
    turn = Turn(f"release-{ledger.facts.turns}", 0, ledger.facts.run.id, ())
    reply, move = read_reply(desk.session.unproposed), None
    try:
        move = _judge(desk, ledger, branch, turn, reply, desk.watch(turn.run))
        push = _push(ledger, branch)
    except BLAMELESS:
        raise
    except LoopError as error:
        push = Push("refused", detail=str(error))
    desk.save(notes=move.notes if move else "")
    with change(desk.config, desk.ref) as ledger:
        note_push(ledger, push, turn, forge_now(desk.config.root))
        propose(ledger, branch, push, reply, turn.id)
        if move and push.is_out:
            move.apply(ledger, push)
