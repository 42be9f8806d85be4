"""What happens to waiting and running work when its people leave the config."""

from collections.abc import Collection

from msgspec.structs import replace

from the_loop.model.outcomes import Notice, Outcome
from the_loop.model.record import Control
from the_loop.model.thread import Voice
from the_loop.model.triggers import cue_of
from the_loop.rules.item_update import Ledger
from the_loop.rules.trust import voice_of
from the_loop.text.keywords import Command


def revoke_access(ledger: Ledger, in_turn: Collection[str] = ()) -> None:
    """Their comments reach no agent any more. `in_turn` is the input of the turn that is under way."""
    if not ledger.is_mine:
        return
    for id, said in ledger.said.items():
        if said.voice in (Voice.MAINTAINER, Voice.BOT) and voice_of(ledger, said.message) is Voice.OUTSIDER:
            ledger.said[id] = replace(said, voice=Voice.OUTSIDER)
    revoked = [id for id in [*ledger.pending, *ledger.gave_up] if _voice_behind(ledger, id) is Voice.OUTSIDER]
    for id in revoked:
        ledger.settle(id, Outcome.ACCESS_REVOKED)
    if any(id in in_turn for id in revoked):
        # A turn ends with its run. What else it was given goes into the next one.
        ledger.set(run=replace(ledger.facts.run, id=f"{ledger.facts.run.id}+"))
    _stop_if_unwanted(ledger)


def _voice_behind(ledger: Ledger, id: str) -> Voice | None:
    """Of a comment, or of the command that queued a start, a resume or an execute."""
    said = ledger.said.get(id.partition(":")[2] if cue_of(id) else id)
    return said.voice if said else None


def _stop_if_unwanted(ledger: Ledger) -> None:
    """Phases and fixes follow by themselves, and must not do so on the word of someone who has left."""
    control = ledger.facts.control
    if not (control and ledger.is_running and control.source == "comment") or ledger.policy.admits(
        control.actor
    ):
        return
    if not any(_voice_behind(ledger, id) in (Voice.MAINTAINER, Voice.COLLABORATOR) for id in ledger.pending):
        ledger.set(control=Control(Command.STOP, "cli", "the-loop", control.requested_at, control.instance))
        ledger.settle_pending(Outcome.ACCESS_REVOKED)
        ledger.notify(Notice.ACCESS_REVOKED, f"{control.requested_at:%Y%m%dT%H%M%S}")
