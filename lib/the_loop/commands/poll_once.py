"""Run one cycle: fetch, route, dispatch and flush. This is what cron calls.

Prints one JSON summary, and returns without waiting for the turns that it starts.

Example:
  * * * * * the-loop poll-once --quiet
"""

from argparse import ArgumentParser, Namespace

from the_loop.commands._io import add_config, config_of, emit, show_progress, warn
from the_loop.cycle.poll_once import Summary, poll_once

SCHEMAS = {"summary": Summary}


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--wait", action="store_true", help="wait for the turns and their writes")
    parser.add_argument("--quiet", action="store_true", help="print only errors")


def run(arguments: Namespace) -> int:
    progress = (lambda _: None) if arguments.quiet else show_progress
    summary = poll_once(config_of(arguments), wait=arguments.wait, progress=progress)
    if not arguments.quiet:
        emit(summary)
    return warn(summary.errors)
