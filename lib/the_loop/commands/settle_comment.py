"""Resolve a comment without delivering it.

Without --ref it reads JSON Lines such as {"ref": "github:octo/repo#15", "comment": 123456} from stdin.

Example:
  the-loop settle-comment --ref 'github:octo/repo#15' --comment 123456
"""

from argparse import ArgumentParser, Namespace

from the_loop.admin.settle_comment import Settle, Settled, settle
from the_loop.base.errors import InputError
from the_loop.commands._io import add_config, config_of, emit, read_lines, ref_of
from the_loop.model.outcomes import Outcome
from the_loop.model.refs import Ref

SCHEMAS = {"settle-request": Settle, "settled": Settled}


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--ref", metavar="REF")
    parser.add_argument("--comment", metavar="ID", help="its node id, or the number in its URL")
    parser.add_argument(
        "--outcome", metavar="O", choices=list(map(str, Outcome)), help="default: operator-settled"
    )


def run(arguments: Namespace) -> int:
    config = config_of(arguments)
    if arguments.ref and arguments.comment:
        outcome = Outcome(arguments.outcome or Outcome.OPERATOR_SETTLED)
        requests = [Settle(arguments.ref, arguments.comment, outcome)]
    elif arguments.ref or arguments.comment or arguments.outcome:
        raise InputError("give both --ref and --comment, or no option and JSON Lines on stdin")
    else:
        requests = list(read_lines(Settle, "settle-request"))
    by_item: dict[Ref, list[Settle]] = {}
    for request in requests:
        by_item.setdefault(ref_of(config, request.ref), []).append(request)
    for ref, group in by_item.items():
        for result in settle(config, ref, group):
            emit(result)
    return 0
