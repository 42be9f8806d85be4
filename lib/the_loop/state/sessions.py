"""This machine's sessions, the locks around them, and why an item is waiting."""

import os
from datetime import datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from the_loop.config.settings import Config
from the_loop.model.outcomes import Log, Wait
from the_loop.model.refs import Ref
from the_loop.model.session import DispatchNote, Session
from the_loop.state import log
from the_loop.state.files import is_locked, now
from the_loop.state.items import item_lock
from the_loop.state.path_kind import Unreadable
from the_loop.state.paths import CHECKOUT, LOCK, SESSION, WAKE
from the_loop.text.sanitize_incoming import digest

LONGEST_BACKOFF = timedelta(minutes=15)


def cycle_lock(root: Path) -> Path:
    return LOCK.path(root, "cycle")


def turn_lock(root: Path, ref: Ref) -> Path:
    """Whoever holds it owns the item's session and checkout."""
    return LOCK.path(root, f"{ref.slug}.turn")


def attach_lock(root: Path, ref: Ref) -> Path:
    """Held, beside the turn lock, while a person is in the conversation."""
    return LOCK.path(root, f"{ref.slug}.attach")


def is_in_turn(root: Path, ref: Ref) -> bool:
    return is_locked(turn_lock(root, ref)) and not is_locked(attach_lock(root, ref))


def slot_locks(config: Config) -> list[Path]:
    return [LOCK.path(config.root, f"slot-{number}") for number in range(config.agent.max_concurrent)]


def _machine(root: Path) -> str:
    # The root counts too, since agents file their conversations by the checkout's path.
    return digest(f"{os.uname().nodename}\0{root.resolve()}")


def _stored(root: Path, ref: Ref) -> Session | None:
    try:
        return SESSION.read(root, ref.slug)
    except Unreadable:
        return None  # another program's file; a session can always be recreated


def read_session(root: Path, ref: Ref) -> Session | None:
    """None also for a session that was copied from another machine."""
    session = _stored(root, ref)
    return session if session and session.machine == _machine(root) else None


def open_session(root: Path, ref: Ref, turns: int) -> Session:
    """The item's session, made if this machine has none. Call it under the turn lock."""
    if session := read_session(root, ref):
        return session
    foreign = _stored(root, ref)
    # Keep the turn's journal if its checkout is here too, such as when only the host name changed.
    turn = foreign.turn if foreign and CHECKOUT.path(root, ref.slug).is_dir() else None
    session = Session(ref, os.urandom(16).hex(), _machine(root), turns, turn=turn)
    SESSION.write(root, session, ref.slug)
    log.note(root, Log.SESSION_OPENED, ref=ref, reason="foreign-replaced" if foreign else "new")
    return session


def note_wait(root: Path, ref: Ref, why: Wait) -> None:
    """Logged when the reason changes, not on every cycle."""
    with item_lock(root, ref):
        wake = WAKE.read(root, ref.slug)
        if wake and wake.waiting != why:
            WAKE.write(root, replace(wake, waiting=why, detail="", failing_since=None), ref.slug)
            log.note(root, Log.TURN_WAITING, ref=ref, reason=why)


def back_off(config: Config, ref: Ref, why: Wait, detail: str, until: datetime | None = None) -> None:
    root = config.root
    with item_lock(root, ref):
        wake = WAKE.read(root, ref.slug) or DispatchNote(now())
        pause = timedelta(seconds=config.polling.retry_seconds * 3 ** min(wake.delays, 10))
        at = now()
        until = until or at + min(pause, LONGEST_BACKOFF)
        is_outage = why in (Wait.AGENT_UNAVAILABLE, Wait.FORGE_UNAVAILABLE)
        since = (wake.failing_since or at) if is_outage else None
        WAKE.write(root, DispatchNote(wake.since, why, detail, until, wake.delays + 1, at, since), ref.slug)
        log.note(root, Log.TURN_WAITING, "warning", ref=ref, reason=why, detail=detail)


def end_wait(root: Path, ref: Ref, *, for_good: bool = False) -> None:
    """Until a turn has gone well, each back-off is longer than the last."""
    with item_lock(root, ref):
        wake = WAKE.read(root, ref.slug)
        if wake is None:
            return
        # Starting the agent again does not prove that it is available.
        since = wake.failing_since if wake.waiting is Wait.AGENT_UNAVAILABLE else None
        calm = DispatchNote(wake.since)
        if not for_good:
            calm = replace(calm, delays=wake.delays, failing_since=since)
        if wake != calm:
            WAKE.write(root, calm, ref.slug)
