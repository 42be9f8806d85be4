"""What people are shown: records joined with this machine's clocks, and the instance with what it manages."""

from collections.abc import Iterable, Mapping

from msgspec.structs import asdict

from the_loop.config.model import Config
from the_loop.config.policy import policy_of
from the_loop.rules.events import Clock
from the_loop.rules.record import Poll, Record
from the_loop.rules.refs import Ref
from the_loop.rules.scope import Mode
from the_loop.rules.shape import Report, Time
from the_loop.state.items import peek, read_record
from the_loop.state.paths import CLOCKS, RECORD, SESSION
from the_loop.state.place import Unreadable


class ClockedPoll(Poll, frozen=True):
    last_polled_at: Time | None = None
    closure_checked_at: Time | None = None


class ClockedRecord(Record, frozen=True, omit_defaults=False):
    """Never written to disk: the clocks do not travel."""

    poll: ClockedPoll = ClockedPoll()


class InstanceView(Report, frozen=True):
    name: str | None
    mode: Mode  # the one in force
    warning: str | None  # why that is not the one in the config
    work_items: tuple[Ref, ...]
    managed: tuple[Ref, ...]


def _clocked(record: Record, clocks: Mapping[Ref, Clock]) -> ClockedRecord:
    clock = clocks.get(record.ref)
    poll = ClockedPoll(
        **asdict(record.poll or Poll()),
        last_polled_at=clock.last_polled_at if clock else None,
        closure_checked_at=clock.closure_checked_at if clock else None,
    )
    fields = asdict(record)
    fields["poll"] = poll
    return ClockedRecord(**fields)


def _in_order(refs: Iterable[Ref]) -> tuple[Ref, ...]:
    return tuple(sorted(refs, key=lambda ref: (ref.repo, ref.number)))


def clocked_record(config: Config, ref: Ref) -> ClockedRecord | None:
    record = read_record(config.root, ref)
    return _clocked(record, CLOCKS.read(config.root) or {}) if record else None


def clocked_records(config: Config) -> tuple[list[ClockedRecord], list[str]]:
    """Every record, by repository and number; and an error for each that is unreadable."""
    root = config.root
    clocks = CLOCKS.read(root) or {}
    records, errors = [], []
    for ref in _in_order(Ref.from_slugs(RECORD.keys(root))):
        try:
            if record := read_record(root, ref):
                records.append(_clocked(record, clocks))
        except (Unreadable, OSError) as error:
            errors.append(f"{ref}: {error}")
    return records, errors


def instance_view(config: Config) -> InstanceView:
    root, instance = config.root, policy_of(config).instance
    sessions = set(Ref.from_slugs(SESSION.keys(root)))

    def is_managed(ref: Ref) -> bool:
        try:
            ledger = peek(config, ref)
        except (Unreadable, OSError):
            return ref in sessions  # `clocked_records` reports it
        return ledger.is_mine or (ref in sessions and not ledger.is_anothers and not ledger.elsewhere)

    managed = instance.work_items.union(filter(is_managed, sessions.union(Ref.from_slugs(RECORD.keys(root)))))
    return InstanceView(
        instance.name, instance.mode, instance.warning, _in_order(instance.work_items), _in_order(managed)
    )
