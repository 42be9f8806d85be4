"""Which instance takes an event."""

from collections.abc import Sequence
from enum import StrEnum

from the_loop.base.structs import JsonStruct
from the_loop.model.outcomes import Outcome
from the_loop.model.record import Control
from the_loop.model.refs import Ref
from the_loop.model.thread import Elsewhere
from the_loop.text.command_parser import is_address


class Mode(StrEnum):
    OPEN = "open"
    ADDRESSED = "addressed"
    LOCKED = "locked"


class Instance(JsonStruct, frozen=True):
    name: str | None = None
    mode: Mode = Mode.OPEN
    work_items: frozenset[Ref] = frozenset()
    warning: str | None = None

    def is_other(self, name: str | None) -> bool:
        """What an unnamed instance started is nobody else's, so that naming an instance keeps its items."""
        return name is not None and name != self.name

    def manages(self, ref: Ref, other_owner: str | None, *, is_taken: bool) -> bool:
        """It is listed in the config, or has a session or a recorded command here and no other owner."""
        return ref in self.work_items or (is_taken and not other_owner)

    def other_owner(self, control: Control | None, elsewhere: Elsewhere | None) -> str | None:
        """The other instance that has an item: by the last start that was heard here, else by its record."""
        if elsewhere:
            return elsewhere.instance
        return control.instance if control and self.is_other(control.instance) else None


def instance_of(name: str | None, mode: str, work_items: Sequence[Ref]) -> Instance:
    """A scope that makes no sense narrows to `locked`; it never widens."""
    if mode not in tuple(Mode):
        fault = f"instance.scope.mode is {mode!r}, not open, addressed or locked"
    elif mode == Mode.ADDRESSED and name is None:
        fault = "instance.scope.mode is addressed, but there is no instance.name to address"
    else:
        return Instance(name, Mode(mode), frozenset(work_items))
    return Instance(name, Mode.LOCKED, frozenset(work_items), f"{fault}; running as locked")


def judge_scope(
    addresses: Sequence[str], instance: Instance, *, managed: bool, is_elsewhere: bool
) -> Outcome | None:
    """Return why this instance leaves the event alone, or None if it takes it."""
    if len(addresses) > 1 or not all(map(is_address, addresses)):
        return Outcome.AMBIGUOUS_ADDRESS
    if addresses and addresses[0] != instance.name:
        return Outcome.ADDRESSED_ELSEWHERE
    if managed:
        return None
    if not addresses and is_elsewhere:
        return Outcome.ADDRESSED_ELSEWHERE
    if instance.mode is Mode.LOCKED:
        return Outcome.INSTANCE_LOCKED
    if instance.mode is Mode.OPEN or addresses:
        return None
    return Outcome.UNADDRESSED
