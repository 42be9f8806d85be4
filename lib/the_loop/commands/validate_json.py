"""Check JSON Lines on stdin against a published schema, and pass them on.

Faults go to stderr, each with its line and field. Nothing from the first bad line on is passed.

Example:
  the-loop fetch-events | the-loop validate-json event | the-loop route-events
"""

import sys
from argparse import ArgumentParser, Namespace

import msgspec

from the_loop.admin.schema_check import schema_faults, validator
from the_loop.commands._io import stdin_lines, warn


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("schema", metavar="SCHEMA", help="a name from schemas/, such as event or record")


def _faults(line: bytes, schema: str) -> list[str]:
    try:
        return schema_faults(msgspec.json.decode(line.decode("utf-8-sig")), schema)
    except (ValueError, RecursionError) as error:
        return [f"not one JSON value in UTF-8 ({error}). `jq -c .` puts each value on one line"]


def run(arguments: Namespace) -> int:
    validator(arguments.schema)  # an unknown name is refused even if there is no input
    exit_code = 0
    for where, line in stdin_lines():
        exit_code |= warn(f"{where}: {fault}" for fault in _faults(line, arguments.schema))
        if not exit_code:
            sys.stdout.buffer.write(line)
            sys.stdout.flush()
    return exit_code
