"""Imports the state that the-loopy-one (the peer) has left under the same root.

Whatever is replaced is first kept under local/adopted/; its older layouts stay where they are. A record that
is there already wins, so a repeat, after a crash or on the next machine, changes nothing.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from the_loop.base.errors import LoopError
from the_loop.base.structs import Json, Time, convert
from the_loop.config.settings import Config
from the_loop.forge.connect import connect
from the_loop.forge.protocol import Refused
from the_loop.legacy.old_paths import OLD_CONTROL, OLD_POLLS
from the_loop.model.outcomes import Log
from the_loop.model.record import STARTS, WORKFLOWS, Control, Ended, Poll, Record, Run
from the_loop.model.refs import Ref
from the_loop.state import log
from the_loop.state.files import is_locked, lock, write_whole
from the_loop.state.items import item_lock, read_record
from the_loop.state.path_kind import JsonStatePath, Unreadable
from the_loop.state.paths import ADOPTED, EVENT_LOG, LOCK, RECORD, SESSION, state_path_of
from the_loop.text.keywords import Command

_LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)
# By section, keys that no record of ours has.
_PEER_ONLY_KEYS = {
    "control": {"ref", "note"},
    "poll": {"spawn", "title", "lastPolledAt", "closureCheckedAt"},
    "ended": {"state"},
    "collaborators": {"users"},
}


def is_peer_record(data: Any) -> bool:
    """A damaged record of our own must never match, or it would be overwritten."""
    if not isinstance(data, dict) or "ref" not in data or data.keys() & {"run", "turns", "snapshot"}:
        return False
    sections = {name: value for name, value in data.items() if isinstance(value, dict)}
    signed = any(signs & sections.get(name, {}).keys() for name, signs in _PEER_ONLY_KEYS.items())
    return signed or "sealed" in data or bool(sections.keys() & {"lifecycle", "pullRequests"})


def adopt(config: Config) -> list[str]:
    """Returns the slugs of the records that it wrote."""
    root = config.root
    with lock(LOCK.path(root, "adopt")):
        files, items = _find(config)
        if not items:
            return []
        if any(is_locked(root / name) for name in ("poll.pid", "gh-webhook.pid")):
            raise LoopError(
                f"the-loopy-one is still running on {root}. Stop it, so that its state stops changing"
            )
        _clear_away(root)
        sessions, starts = _sessions(config), _starts(config)
        modes: dict[Ref, Command] = {}
        for ref, data in items.items():
            with _reading(files.get(ref) or root / OLD_CONTROL):
                modes[ref] = _mode(config, ref, data, starts.get(ref))
        records: list[Record] = []
        for ref, data in items.items():
            with _reading(files.get(ref) or root / OLD_CONTROL):
                records += _records(config, ref, data, sessions[ref], modes)
        # A file may have the name that we give to another item, so those that are renamed go first.
        records.sort(key=lambda record: files.get(record.ref) == RECORD.path(root, record.ref.slug))
        return [record.ref.slug for record in records if _commit(root, record, files.get(record.ref))]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Stops the cycle, since to go on without this state would replay comments."""
    try:
        yield
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise LoopError(f"{path} cannot be adopted ({error!r}). Fix it, or move it away") from None


def _load(path: Path) -> Any:
    with suppress(FileNotFoundError, ValueError, RecursionError):
        return json.loads(path.read_bytes())
    return None


def _ref(config: Config, text: str) -> Ref | None:
    """None unless it is in one of our repositories. The peer names any host but github.com in its refs."""
    host = urlsplit(config.forge.api_url).netloc.lower()
    with suppress(ValueError):
        ref = Ref(text.lower().replace(f":{host}/", ":"))
        return ref if config.owns(ref) else None
    return None


def _find(config: Config) -> tuple[dict[Ref, Path], dict[Ref, Json]]:
    root = config.root
    files: dict[Ref, Path] = {}
    items: dict[Ref, Json] = defaultdict(dict)
    for path in filter(Path.is_file, (root / name for name in reversed(OLD_POLLS))):
        with _reading(path):
            for text, poll in json.loads(path.read_bytes()).get("items", {}).items():
                if ref := _ref(config, text):
                    items[ref]["poll"] = poll
    for path in sorted((root / OLD_CONTROL).glob("*.json")):
        with _reading(path):
            control = json.loads(path.read_bytes())
            if ref := _ref(config, control["ref"]):
                items[ref]["control"] = control
    for path in (RECORD.path(root, key) for key in RECORD.keys(root)):
        if is_peer_record(data := _load(path)) and (ref := _ref(config, str(data["ref"]))):
            older = items[ref].get("control")
            if older and not data.get("control") and ("control" in data or data.get("sealed")):
                data["control"] = older | {"command": "stop"}  # it was cleared on purpose
            files[ref], items[ref] = path, items[ref] | data
    return files, items


def _keep(root: Path, path: Path) -> None:
    kept, data = ADOPTED.path(root) / path.relative_to(root), path.read_bytes()
    while kept.exists() and kept.read_bytes() != data:
        kept = kept.with_name(f"{kept.name}~")
    write_whole(kept, data)


def _clear_away(root: Path) -> None:
    """Move away the peer's files whose names clash with ours: its index, sessions, clocks and log."""
    theirs = [RECORD.path(root, "index")]
    for path in (SESSION.path(root, key) for key in SESSION.keys(root)):
        try:
            if isinstance(declared := state_path_of(path.relative_to(root).as_posix()), JsonStatePath):
                declared.parse(path.read_bytes(), path)
        except Unreadable:
            theirs.append(path)
    with suppress(FileNotFoundError), EVENT_LOG.path(root).open("rb") as file:
        theirs += [EVENT_LOG.path(root)] if b'"pid":' in file.readline() else []
    for path in filter(Path.exists, theirs):
        _keep(root, path)
        path.unlink()


def _sessions(config: Config) -> dict[Ref | None, list[Json]]:
    found: dict[Ref | None, list[Json]] = defaultdict(list)
    for folder in (ADOPTED.path(config.root) / "local", config.root / "sessions"):
        for data in map(_load, folder.glob("*.json")):
            if isinstance(data, dict) and (item := data.get("workItem")):
                text = item.get("ref") if isinstance(item, dict) else item
                held = data.get("sessions")
                held = held if isinstance(held, dict) else {text: data}
                # The others serve its pull requests, and do not say whether the item runs.
                held = {key: each for key, each in held.items() if isinstance(each, dict)}
                found[_ref(config, str(text))] += (
                    each if key == text else each | {"status": None} for key, each in held.items()
                )
    return found


def _starts(config: Config) -> dict[Ref | None, Command]:
    """Each item's last start in the peer's log. Its record holds only the last command of any kind."""
    found = {}
    for path in sorted((ADOPTED.path(config.root) / "logs").glob("events.jsonl*")):
        with path.open("rb") as lines:
            for line in lines:
                with suppress(KeyError, TypeError, ValueError):
                    if (event := json.loads(line))["event"] == "control.command" and (start := _start(event)):
                        found[_ref(config, str(event["work_item"]))] = start
    return found


def _start(order: Json) -> Command | None:
    command = "review" if order.get("loop") == "pdlc-review-loop" else order.get("command")
    return Command(str(command)) if command in STARTS else None


def _mode(config: Config, ref: Ref, data: Json, logged: Command | None) -> Command:
    """A pull request that may have been under review must not become writable."""
    control = data.get("control") or {}
    mode = _start(control) or logged
    if not mode and control.get("command") in ("pause", "resume") and not data.get("ended"):
        mode = Command.REVIEW
        with suppress(Refused):
            item, _ = connect(config).item(ref)
            mode = Command.START if item and not item.is_pull else mode
    mode = mode or Command.START
    return Command.DO if mode in WORKFLOWS and not config.graph.enabled else mode


def _time(value: object) -> datetime:
    return convert(value, Time) if value else _LONG_AGO


def _control(data: Json) -> Control:
    source = "comment" if data.get("source", "comment") == "comment" else "cli"
    fields = {"command": data["command"], "source": source, "actor": data.get("actor") or ""}
    fields |= {"requestedAt": _time(data.get("requestedAt")), "instance": data.get("instance") or None}
    return convert(fields, Control)


def _poll(data: Json, sessions: list[Json]) -> Poll | None:
    # The peer marks a comment as seen a cycle after it delivers it; until then only the session knows.
    deliveries = [each for session in sessions for each in session.get("recentDeliveries") or ()]
    delivered = [id for id in data.get("commentAttempts") or () if f"poll-comment-{id}" in deliveries]
    seen = [*convert(data.get("seenComments") or [], list[str]), *delivered]
    return Poll(seen_comments=tuple(dict.fromkeys(seen))) if seen else None


def _records(
    config: Config, ref: Ref, data: Json, sessions: list[Json], modes: dict[Ref, Command]
) -> Iterator[Record]:
    control = _control(data["control"]) if data.get("control") else None
    live = next((each for each in sessions if each.get("status") in ("active", "paused")), None)
    if live and not control:  # the peer can be set to work without a command
        command = Command.PAUSE if live["status"] == "paused" else Command.START
        control = Control(command, "cli", "the-loop", _time(live.get("createdAt")))
    ended = None
    if stamp := data.get("ended"):
        ended = Ended("merged" if stamp.get("state") == "merged" else "closed", _time(stamp.get("at")))
        # At a closure the peer forgets what it has seen, so a later command must override the old start.
        control = Control(Command.STOP, "cli", "the-loop", ended.at, control.instance if control else None)
    users = (data.get("collaborators") or {}).get("users") or ()
    pulls = data.get("pullRequests") or {}
    worked = bool(control and (sessions or pulls or data.get("lifecycle")))
    record = Record(
        ref,
        convert(data.get("url") or "", str),
        control,
        Run("adopted", mode=modes[ref]) if control else Run(),
        _poll(data.get("poll") or {}, sessions),
        collaborators={
            each["login"].lower(): _time(each.get("addedAt")) for each in users if each.get("login")
        },
        turns=int(worked),  # or the task would start again by itself
        ended=ended,
    )
    # Each is an item of its own, since we would push the issue's work to another branch than theirs.
    for text, poll in pulls.items():
        if pull := _ref(config, text):
            mode = Command.REVIEW if Command.REVIEW in (modes[ref], modes.get(pull)) else Command.DO
            yield replace(record, ref=pull, url="", run=Run("adopted", mode=mode), poll=_poll(poll, sessions))
    yield record  # last, since committing it removes the file that the others come from


def _joined(new: Record, old: Record) -> Record:
    """The new record wins, section by section. What either has seen stays seen."""
    if not new.control:
        new = replace(new, url=new.url or old.url, collaborators=new.collaborators or old.collaborators)
        if old.control:
            new = replace(
                new, control=old.control, run=old.run, turns=old.turns, ended=old.ended, notice=None
            )
    if not old.poll:
        return new
    poll = new.poll or Poll()
    unresolved = {*poll.pending, *poll.gave_up}
    seen = dict.fromkeys(id for id in (*poll.seen_comments, *old.poll.seen_comments) if id not in unresolved)
    return replace(new, poll=replace(poll, seen_comments=tuple(seen)))


def _commit(root: Path, record: Record, source: Path | None) -> bool:
    ref = record.ref
    with item_lock(root, ref):
        target = RECORD.path(root, ref.slug)
        in_place = source and source.exists() and target.exists() and source.samefile(target)
        try:
            new = None if in_place and is_peer_record(_load(target)) else read_record(root, ref)
        except Unreadable:
            return False  # the item is stopped, with an error, until that file is fixed
        if source and is_peer_record(_load(source)):
            _keep(root, source)
        joined = _joined(new, record) if new else record
        if joined != new:
            RECORD.write(root, joined, ref.slug)
            log.note(root, Log.STATE_ADOPTED, ref=ref)
        if source and not in_place:
            source.unlink(missing_ok=True)
    return joined != new
