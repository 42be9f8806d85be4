"""Print what has happened on the forge, as JSON Lines that end with a checkpoint.

It moves no cursor: `route-events` does, once it has recorded the events.

Example:
  the-loop fetch-events | jq -c 'select(.kind == "comment") | .comment.body'
"""

from argparse import ArgumentParser, Namespace

from the_loop.commands._io import add_config, config_of, emit, show_progress, warn
from the_loop.cycle.fetch.stream import Fetch
from the_loop.forge.connect import Clients
from the_loop.model.events import Checkpoint, Event

SCHEMAS = {"event": Event | Checkpoint}


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)


def run(arguments: Namespace) -> int:
    config = config_of(arguments)
    for line in Fetch(config, Clients(config), show_progress).stream():
        emit(line)
    return warn(line.errors if isinstance(line, Checkpoint) else ())
