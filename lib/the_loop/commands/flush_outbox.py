"""Send the writes that wait for the forge.

Prints a JSON line for each. One that fails is tried again next time; one refused for good is parked.

Example:
  the-loop flush-outbox | jq 'select(.result != "sent")'
"""

from argparse import ArgumentParser, Namespace

from the_loop.commands._io import add_config, config_of, emit, warn
from the_loop.cycle.flush import flush
from the_loop.forge.connect import connect
from the_loop.rules.outbox import Delivery
from the_loop.state.outbox import waiting_items

SHAPES = {"delivery": Delivery}


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)


def run(arguments: Namespace) -> int:
    config = config_of(arguments)
    deliveries = list(flush(config, connect(config), patient=True)) if waiting_items(config.root) else []
    for delivery in deliveries:
        emit(delivery)
    return warn(each.error for each in deliveries if each.reason)
