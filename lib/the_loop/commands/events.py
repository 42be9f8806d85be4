"""Search the event log, or follow it.

As text, it shows the last 50 lines and leaves out `debug`, unless you ask for something else.

Example:
  the-loop events --ref octo/repo#15 --event 'turn.*' --since 2h --follow
"""

import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from datetime import datetime, timedelta

from the_loop.admin.log_text import narrate
from the_loop.commands._io import add_config, config_of, emit, ref_of
from the_loop.commands._table import add_json, wants_json
from the_loop.model.log_entry import Decision
from the_loop.state.files import now
from the_loop.state.log_search import LEVELS, search

SCHEMAS = {"decision": Decision}
SCREENFUL = 50
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _time(text: str) -> datetime:
    try:
        if span := re.fullmatch(r"([0-9]+) ?([smhdw])", text.strip().lower()):
            return now() - timedelta(**{_UNITS[span[2]]: int(span[1])})
        return datetime.fromisoformat(text.strip().upper()).astimezone()
    except (ValueError, OverflowError):
        raise ArgumentTypeError("write it like 30m, 2h, 7d, 2026-01-31 or 2026-01-31T09:30Z") from None


def _count(text: str) -> int:
    if not re.fullmatch("[0-9]{1,15}", text):
        raise ArgumentTypeError("write a whole number, 0 or more")
    return int(text)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--ref", help="only this item")
    parser.add_argument("--event", metavar="NAME", help="a name, or a pattern such as 'turn.*'")
    parser.add_argument("--level", type=str.lower, choices=LEVELS, help="this level and those above")
    parser.add_argument("--since", type=_time, metavar="TIME", help="such as 2h, or a date and local time")
    end = parser.add_mutually_exclusive_group()
    end.add_argument("--until", type=_time, metavar="TIME")
    end.add_argument("-f", "--follow", action="store_true", help="keep printing new lines")
    parser.add_argument("-n", "--limit", type=_count, metavar="N", help="only the newest N lines")
    add_config(parser)
    add_json(parser)


def run(arguments: Namespace) -> int:
    config, as_json = config_of(arguments), wants_json(arguments)
    limit = SCREENFUL if arguments.limit is None and not (as_json or arguments.since) else arguments.limit
    for decision in search(
        config.root,
        ref=None if arguments.ref is None else ref_of(config, arguments.ref),
        event=arguments.event,
        level=arguments.level or (None if as_json or arguments.event else "info"),
        since=arguments.since,
        until=arguments.until,
        limit=limit,
        follow=arguments.follow,
    ):
        if as_json:
            emit(decision)
        else:
            print(f"{decision.ts.astimezone():%b %d %H:%M:%S} {decision.level:<7} {narrate(decision)}")
        if arguments.follow:
            sys.stdout.flush()
    return 0
