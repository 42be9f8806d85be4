"""Start the turns and cleanups that the records call for.

Prints a JSON line for each item that needed something. It does not wait for the turns.

Example:
  the-loop dispatch | jq -r 'select(.action == "started") | .ref'
"""

from argparse import ArgumentParser, Namespace

from the_loop.commands._io import add_config, config_of, emit, warn
from the_loop.cycle.dispatch import Action, Dispatcher

SCHEMAS = {"action": Action}


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)


def run(arguments: Namespace) -> int:
    dispatcher = Dispatcher(config_of(arguments))
    for action in dispatcher.dispatch():
        emit(action)
    return warn(dispatcher.errors)
