"""One item's turns, from the input that waits to the record's commit.

A turn is journalled in the session: started, answered, then committed by one write of the record. After a
crash, `_step` picks up where the journal stands, so an agent is never asked twice for a saved answer.
"""

import os
from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from the_loop.agents.protocol import Answer, Ending, Request
from the_loop.config.model import Config
from the_loop.forge.protocol import Forge, ForgeError
from the_loop.rules.decision import Level
from the_loop.rules.errors import LoopError
from the_loop.rules.inputs import Cue, cue_of
from the_loop.rules.keywords import Command
from the_loop.rules.ledger import Ledger
from the_loop.rules.posting import block, redact
from the_loop.rules.refs import Ref
from the_loop.rules.reply import read_reply
from the_loop.rules.session import Turn
from the_loop.rules.shape import Report
from the_loop.rules.usage import Usage
from the_loop.rules.vocabulary import Log, Notice, Outcome, Wait
from the_loop.rules.wanted import is_wanted, wants_turn
from the_loop.state import log
from the_loop.state.files import lock
from the_loop.state.items import ask_reread, change, peek
from the_loop.state.paths import RECORD, SESSION, THREAD
from the_loop.state.sessions import back_off, end_wait, open_session, read_session, slot_locks, turn_lock
from the_loop.state.transcripts import new_transcript
from the_loop.turns.branch import Branch, Push
from the_loop.turns.cache import Offline
from the_loop.turns.checkout import workspace
from the_loop.turns.courier import Courier
from the_loop.turns.prompt import Prompts, next_context
from the_loop.turns.publish import asked_on, is_released, note_push, post_answer, propose
from the_loop.turns.run import end_survivors, run_agent
from the_loop.turns.secrets import known_secrets
from the_loop.turns.workspace import NoSandbox

# Something that kills every run, such as a lack of memory, must not be paid for without end.
MOST_INTERRUPTIONS = 20
_LIMITS = {
    Ending.TIMED_OUT: Notice.TIMED_OUT,
    Ending.STALLED: Notice.STALLED,
    Ending.OVER_BUDGET: Notice.OVER_BUDGET,
}


class TurnReport(Report, frozen=True):
    id: str
    ending: Ending
    inputs: tuple[str, ...]
    usage: Usage


class RunReport(Report, frozen=True):
    ref: Ref
    turns: tuple[TurnReport, ...] = ()
    waiting: Wait | None = None
    error: str | None = None


class Delay(Exception):
    def __init__(self, why: Wait, detail: str, until: datetime | None = None) -> None:
        self.why, self.detail, self.until = why, detail, until


def run_turns(config: Config, forge: Forge, ref: Ref) -> RunReport:
    """Until no input waits, or it has to wait."""
    root = config.root
    with ExitStack() as locks:
        # With a little patience, since `dispatch` takes each of these for an instant to see if it is free.
        if not locks.enter_context(lock(turn_lock(root, ref), patience=0.2)):
            return RunReport(ref, waiting=Wait.SESSION_OCCUPIED)
        if not wants_turn(peek(config, ref), read_session(root, ref)):
            return RunReport(ref)
        slots = (lock(slot, patience=wait) for wait in (0, 0.02) for slot in slot_locks(config))
        if not any(map(locks.enter_context, slots)):
            return RunReport(ref, waiting=Wait.MACHINE_FULL)
        return Runner(config, forge, ref).run()


class Runner:
    def __init__(self, config: Config, forge: Forge, ref: Ref) -> None:
        self._config, self._root, self._forge, self._ref = config, config.root, forge, ref
        self._session = open_session(config.root, ref, peek(config, ref).facts.turns)
        self._prompts = Prompts(config.agent.templates)
        self._reports: list[TurnReport] = []

    def run(self) -> RunReport:
        delay = None
        if self._session.turn:
            end_survivors(workspace(self._config, self._ref))
        try:
            while self._step():
                self._send()
        except (Offline, ForgeError) as error:
            self._save(repository=None)  # it may have moved
            delay = Delay(Wait.FORGE_UNAVAILABLE, str(error))
        except NoSandbox as error:
            delay = Delay(Wait.AGENT_UNAVAILABLE, str(error))
        except Delay as error:
            delay = error
        report = RunReport(self._ref, tuple(self._reports))
        if delay:
            back_off(self._config, self._ref, delay.why, delay.detail, delay.until)
            report = replace(report, waiting=delay.why, error=delay.detail)
        self._send()
        return report

    def _send(self) -> None:
        for _ in Courier(self._config, self._forge, self._ref).deliver(patient=True):
            pass

    def _save(self, **changes: Any) -> None:
        if (session := replace(self._session, **changes)) != self._session:
            SESSION.write(self._root, session, self._ref.slug)
            self._session = session

    def _step(self) -> bool:
        """Move the journal on by one; False when there is nothing left to do."""
        ledger, turn = peek(self._config, self._ref), self._session.turn
        if turn and turn.number <= ledger.facts.turns:
            self._close_journal(turn)
        elif turn and turn.ending:
            self._commit(ledger, turn)
        elif turn and not (is_wanted(turn, ledger) and any(id in ledger.pending for id in turn.inputs)):
            self._save(turn=replace(turn, ending=Ending.STOPPED))
        elif not wants_turn(ledger, self._session):
            return False
        elif ledger.item is None or any(map(ledger.lacks_text, ledger.pending)):
            ask_reread(self._root, self._ref)
            raise Delay(Wait.THREAD_UNREAD, "the next cycle reads the thread")
        elif not turn and ledger.facts.held and ledger.facts.held.released:
            self._push_released(ledger)
        elif not turn and ledger.facts.usage.usd >= ledger.budget_usd:
            with change(self._config, self._ref) as ledger:
                ledger.pause_at_limit(Notice.OVER_BUDGET, os.urandom(8).hex())
        else:
            self._take_turn(ledger, turn)
        return True

    def _branch(self, ledger: Ledger) -> Branch:
        is_new_run = any(cue_of(id) is Cue.START for id in ledger.pending) and not self._session.turn
        if self._session.repository is None or is_new_run:
            self._save(repository=self._forge.repository(self._ref.repo))
        assert self._session.repository
        item = self._forge.item(self._ref)[0] if ledger.item and ledger.item.is_pull else None
        pull = item.pull if item else None
        return Branch(self._config, self._forge, ledger.facts, self._session.repository, pull)

    def _watch(self, turn: Turn) -> Callable[[], bool]:
        """Says whether the turn should end; it opens the item's files only when they have changed."""
        paths = [place.path(self._root, self._ref.slug) for place in (RECORD, THREAD)]
        last: list[object] = []

        def should_stop() -> bool:
            try:
                stamps = [(stat.st_ino, stat.st_mtime_ns) for stat in map(os.stat, paths)]
                if last[:1] != [stamps]:
                    last[:] = [stamps, not is_wanted(turn, peek(self._config, self._ref))]
            except (OSError, LoopError):
                return False  # as in the middle of a `git pull`
            return bool(last[1])

        return should_stop

    def _take_turn(self, ledger: Ledger, old: Turn | None) -> None:
        record = ledger.facts
        turn = old or Turn(os.urandom(8).hex(), record.turns + 1, record.run.id, tuple(ledger.pending))
        if not self._session.continues(record):
            self._forget(turns=record.turns, agent=record.run.agent)
        try:
            if turn.interruptions >= MOST_INTERRUPTIONS:
                raise LoopError(f"the turn was killed {turn.interruptions} times in a row")
            ledger = self._prepare(ledger, turn)
            if not (ledger.pending and is_wanted(turn, ledger)):
                return
            turn, answer = self._ask(ledger, turn)
        except (Offline, ForgeError, NoSandbox):
            raise
        except LoopError as error:
            self._save(repository=None)
            answer = Answer(Ending.FAILED, str(error))
        turn = replace(turn, usage=turn.usage + answer.usage)
        text, spent = redact(answer.text, known_secrets(self._config)), self._session.spent + answer.usage
        if answer.ending is Ending.UNAVAILABLE:
            self._save(turn=replace(turn, interruptions=0), spent=spent)
            raise Delay(Wait.AGENT_UNAVAILABLE, text, answer.retry_at)
        if answer.ending is Ending.FORGOTTEN and self._session.conversation:
            self._forget(turn=turn if old else None)
        else:
            self._save(turn=replace(turn, ending=answer.ending, text=text), spent=spent)

    def _forget(self, **changes: Any) -> None:
        self._save(conversation=None, told=(), spent=Usage(), **changes)

    def _prepare(self, ledger: Ledger, turn: Turn) -> Ledger:
        """Bring the checkout up to date, and the waiting input with it."""
        branch = self._branch(ledger)
        tips = branch.fetch()
        if not branch.checkout.exists:
            self._save(set_up=False)
            branch.checkout.create(branch.name, tips)
        conflict = branch.sync(tips)
        reviews = ledger.facts.run.mode is Command.REVIEW
        if not (self._session.set_up or reviews):
            branch.set_up(self._watch(turn))
            self._save(set_up=True)
        with change(self._config, self._ref) as ledger:
            for id in list(ledger.pending):
                if id in ledger.failures and ledger.failures[id].check.sha != tips.published:
                    ledger.settle(id, Outcome.HEAD_MOVED)
            if conflict and ledger.pending and not reviews:
                sha = tips.base if conflict == "base" else tips.published or ""
                ledger.queue(Cue.MERGE.id(f"{conflict}:{sha[:12]}"))
        return ledger

    def _ask(self, ledger: Ledger, turn: Turn) -> tuple[Turn, Answer]:
        config, ref, session = self._config, self._ref, self._session
        spec = config.agent.named(ledger.facts.run.agent)
        if spec is None:
            raise LoopError(f"the agent {ledger.facts.run.agent} is not in agent.others")
        context = next_context(config, ledger, session)
        request = Request(
            self._prompts.render(context),
            session.conversation,
            session.spent if session.conversation else Usage(),
            max(ledger.budget_usd - ledger.facts.usage.usd - turn.usage.usd, 0.01),
            read_only=context.mode is Command.REVIEW,
        )
        inputs = tuple(each.id for each in context.inputs)
        turn = replace(turn, inputs=inputs, shown=context.shown, interruptions=turn.interruptions + 1)
        self._save(turn=turn, spent=request.spent)
        end_wait(self._root, ref)
        log.note(
            self._root,
            Log.TURN_STARTED,
            ref=ref,
            turn=turn.id,
            reason="continued" if context.interrupted else "new",
        )
        return turn, run_agent(
            workspace(config, ref, THE_LOOP_TURN_ID=turn.id, THE_LOOP_SESSION_ID=session.id),
            spec,
            request,
            new_transcript(self._root, ref, f"{turn.number:06}-{turn.id}"),
            on_conversation=lambda id: self._save(conversation=id),
            should_stop=self._watch(turn),
        )

    def _push(self, ledger: Ledger) -> tuple[Branch, Push]:
        branch = self._branch(ledger)
        try:
            return branch, branch.push(lambda changes: is_released(ledger, changes))
        except (Offline, NoSandbox):
            raise
        except LoopError as error:
            return branch, Push("refused", detail=str(error))

    def _push_released(self, ledger: Ledger) -> None:
        branch, push = self._push(ledger)
        turn = Turn(f"release-{(push.head or '')[:12]}", 0, ledger.facts.run.id, ())
        with change(self._config, self._ref) as ledger:
            note_push(ledger, push, turn)
            propose(ledger, branch, push, read_reply(self._session.unproposed, frozenset()), turn.id)

    def _commit(self, ledger: Ledger, turn: Turn) -> None:
        ending = Ending(turn.ending or "") if is_wanted(turn, ledger) else Ending.STOPPED
        publishes = ending is Ending.ANSWERED and ledger.facts.run.mode is not Command.REVIEW
        pushed = self._push(ledger) if publishes else None
        if pushed and pushed[1].result == "held" and not (self._session.unproposed and ledger.facts.held):
            self._save(unproposed=turn.text)
        with change(self._config, self._ref) as ledger:
            ledger.set(turns=turn.number, usage=ledger.facts.usage + turn.usage)
            failed = ending in (Ending.FAILED, Ending.FORGOTTEN)
            detail = None if ending is Ending.ANSWERED else turn.text[-2000:]
            level: Level = "error" if failed else "info"
            ledger.log(Log.TURN_ENDED, level, turn=turn.id, reason=ending, usage=turn.usage, detail=detail)
            if ending is Ending.ANSWERED:
                reply = post_answer(ledger, turn)
                if pushed:
                    note_push(ledger, pushed[1], turn)
                    propose(ledger, *pushed, reply, turn.id)
                ledger.deliver(turn.inputs, turn.id)
            elif ending in _LIMITS:
                ledger.deliver(turn.inputs, turn.id)
                ledger.pause_at_limit(_LIMITS[ending], turn.id)
            elif failed and ledger.fail(turn.inputs):
                advice = ledger.policy.word("Once the cause is fixed, comment {start} to try again.")
                text = f"The agent failed {ledger.policy.max_retries} times, so I have given up. {advice}"
                ledger.post(
                    f"gave-up-{turn.id}", f"{text}\n\n{block(turn.text[-1500:])}", asked_on(ledger, turn)
                )
        self._reports.append(TurnReport(turn.id, ending, turn.inputs, turn.usage))
        self._close_journal(turn)
        if failed:
            raise Delay(Wait.BACKING_OFF, turn.text[-2000:])

    def _close_journal(self, turn: Turn) -> None:
        told = (*self._session.told, *turn.shown) if turn.ending == Ending.ANSWERED else self._session.told
        self._save(turn=None, turns=turn.number, told=tuple(dict.fromkeys(told)))
