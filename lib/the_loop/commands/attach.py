"""Open an item's conversation in your terminal, in its checkout and its sandbox.

Comments wait until you exit. Commits that you make are pushed after the next turn.

Example:
  the-loop attach 'github:octo/repo#15' --follow
"""

import sys
from argparse import ArgumentParser, Namespace

from the_loop.admin.attach import attach, follow
from the_loop.base.errors import InputError
from the_loop.commands._io import add_config, config_of, ref_of
from the_loop.state.items import owner_of


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("ref", metavar="REF")
    add_config(parser)
    parser.add_argument(
        "--follow", action="store_true", help="only watch the running turn, or show the last one"
    )


def run(arguments: Namespace) -> int:
    config = config_of(arguments)
    ref = owner_of(config.root, ref_of(config, arguments.ref))
    if arguments.follow:
        for words in follow(config, ref):
            print(words, flush=True)
        return 0
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("attach needs a terminal; --follow works without one")
    return 1 if attach(config, ref) else 0
