"""What the next prompt has to say: the input that waits, and what of the thread the conversation lacks."""

from collections.abc import Sequence
from typing import Literal

from the_loop.rules.inputs import Cue, cue_of
from the_loop.rules.keywords import Command
from the_loop.rules.ledger import Ledger
from the_loop.rules.refs import Ref
from the_loop.rules.shape import Shape
from the_loop.rules.snapshot import is_readable
from the_loop.rules.thread import TICKET, Failure, Said, Ticket, Voice
from the_loop.rules.vocabulary import Outcome
from the_loop.rules.writes import is_agents

HISTORY_CHARACTERS = 300_000


class Input(Shape, frozen=True):
    id: str
    said: Said | None = None
    failure: Failure | None = None
    again: bool = False  # an earlier turn failed on it


class Phase(Shape, frozen=True):
    """The item's place in its workflow."""

    node: str
    status: Literal["pending", "working", "waiting", "escalated", "done"]
    spec: str
    assignment: str = ""
    gate: tuple[str, ...] = ()  # what the toolkit will check
    wants_findings: bool = False
    critic: str | None = None
    notes: str = ""


class Context(Shape, frozen=True):
    """All that a prompt is made from."""

    ref: Ref
    url: str = ""
    mode: Command = Command.DO
    fresh: bool = True  # the conversation is new
    interrupted: bool = False
    ticket: Ticket | None = None
    guidance: str = ""  # the default branch's notes for agents
    history: tuple[Said, ...] = ()
    omitted: int = 0  # older comments that did not fit
    inputs: tuple[Input, ...] = ()
    phase: Phase | None = None

    @property
    def shown(self) -> tuple[str, ...]:
        ticket = [f"{TICKET}:{self.ticket.digest}"] if self.ticket else []
        inputs = [each.id for each in self.inputs if each.said]
        return (TICKET, *ticket, *(said.message.id for said in self.history), *inputs)


def context_of(ledger: Ledger, ids: Sequence[str], told: Sequence[str], *, interrupted: bool) -> Context:
    fresh, known = not told, set(told)
    catches_up = fresh or any(cue_of(id) in (Cue.START, Cue.RESUME, Cue.PHASE) for id in ids)
    unheard = [
        said
        for id, said in (ledger.said.items() if catches_up else ())
        if id not in known
        and id not in ledger.pending
        and ledger.fates.get(id) != Outcome.OPERATOR_SETTLED
        and (said.message.body.strip() or said.message.notes)
        and is_readable(ledger, said)
        and (said.voice is not Voice.OWN or (fresh and is_agents(said.message.body)))
    ]
    history = _newest_that_fit(unheard)
    ticket = ledger.ticket
    return Context(
        ref=ledger.ref,
        url=ledger.item.url if ledger.item else ledger.facts.url,
        mode=ledger.facts.run.mode,
        fresh=fresh,
        interrupted=interrupted,
        ticket=ticket if ticket and catches_up and f"{TICKET}:{ticket.digest}" not in known else None,
        history=history,
        omitted=len(unheard) - len(history),
        inputs=tuple(
            Input(id, ledger.said.get(id), ledger.failures.get(id), id in ledger.attempts) for id in ids
        ),
    )


def _newest_that_fit(thread: list[Said]) -> tuple[Said, ...]:
    """Maintainers first, so that outsiders cannot crowd their words out."""
    kept, room = [], HISTORY_CHARACTERS
    for said in sorted(
        thread, key=lambda said: (said.voice is Voice.MAINTAINER, said.message.created_at), reverse=True
    ):
        size = (
            200 + len(said.message.body) + sum(len(note.body) + len(note.hunk) for note in said.message.notes)
        )
        if size <= room:
            kept.append(said)
            room -= size
    return tuple(sorted(kept, key=lambda said: (said.message.created_at, said.message.number)))
