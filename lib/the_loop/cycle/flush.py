"""The fourth stage: every item's waiting writes go to the forge."""

from collections.abc import Iterator

from the_loop.config.model import Config
from the_loop.forge.protocol import Forge
from the_loop.rules.errors import LoopError
from the_loop.rules.outbox import Delivery
from the_loop.state.outbox import waiting_items


def flush(config: Config, forge: Forge, *, patient: bool = False) -> Iterator[Delivery]:
    for ref in waiting_items(config.root):
        from the_loop.turns.courier import Courier  # only once there is something to send

        try:
            yield from Courier(config, forge, ref).deliver(patient=patient)
        except LoopError as error:
            yield Delivery(ref, "unknown", "delayed", str(error))
