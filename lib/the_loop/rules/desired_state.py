"""What a record asks of this machine."""

from the_loop.model.session import Session
from the_loop.rules.item_update import Ledger
from the_loop.text.keywords import Command


def wants_turn(ledger: Ledger, session: Session | None) -> bool:
    if session and session.turn:
        return True  # even on a stopped item: what it cost is recorded, and what it left running is ended
    return ledger.is_running and bool(ledger.unparked or wants_push(ledger))


def wants_push(ledger: Ledger) -> bool:
    """Commits wait that a person has let through, or whose push failed. New input goes before a retry."""
    held = ledger.facts.held
    if ledger.facts.unpushed:
        return not ledger.unparked
    return held is not None and held.released


def is_wanted(run: str, ledger: Ledger) -> bool:
    """A pause lets the turn finish. A stop ends it, even if a new start has followed."""
    return ledger.is_active and ledger.facts.run.id == run


def release_cause(ledger: Ledger) -> str | None:
    """Names the closure or `cleanup` that asks for the checkout to go."""
    control, ended = ledger.facts.control, ledger.facts.ended
    if control and control.command is Command.CLEANUP:
        return f"cleanup-{control.requested_at:%Y%m%dT%H%M%S}"
    return f"ended-{ended.at:%Y%m%dT%H%M%S}" if ended else None


def wants_release(ledger: Ledger, session: Session | None) -> bool:
    return release_cause(ledger) not in (None, session and session.kept_for)
