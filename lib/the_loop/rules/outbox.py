"""A forge write on its way, and the memory of those that arrived."""

from typing import Literal

from the_loop.rules.refs import Ref
from the_loop.rules.shape import Report, Shape, Time
from the_loop.rules.writes import Write


class Parcel(Shape, frozen=True):
    ref: Ref
    order: int  # an item's writes are sent in this order
    write: Write
    queued_at: Time
    attempted: bool = False  # so a retry looks for it first
    in_flight_until: Time | None = None  # an attempt that nobody saw end may land until then
    refused: str | None = None


class Sent(Shape, frozen=True):
    keys: tuple[str, ...] = ()  # the latest, since a crash can make an event cause its write again
    status_comment: int | None = None
    status_digest: str = ""


class Delivery(Report, frozen=True):
    ref: Ref
    write: str
    result: Literal["sent", "delayed", "parked"]
    reason: str | None = None

    @property
    def error(self) -> str:
        return f"{self.ref}: {self.write} {self.result}: {self.reason}"
