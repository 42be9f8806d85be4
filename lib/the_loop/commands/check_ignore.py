"""Ask git whether local state is ignored and untracked, and portable state is not ignored.

Each finding names the rule at fault and the fix. It never edits .gitignore.

Example:
  the-loop check-ignore --root .the-loop --print >> .gitignore && the-loop check-ignore --root .the-loop
"""

import sys
from argparse import ArgumentParser, Namespace

from the_loop.commands._io import emit
from the_loop.commands._root import add_root, root_of, shown
from the_loop.commands._table import add_json, wants_json
from the_loop.state.gitignore import Finding, check_ignore, ignore_block, repository_of
from the_loop.text.sanitize_incoming import printable

SCHEMAS = {"ignore-finding": Finding}
_WORDS = {
    "not-ignored": "is local, but not ignored",
    "tracked": "is local, but tracked",
    "ignored": "is portable, but ignored",
}


def add_arguments(parser: ArgumentParser) -> None:
    add_root(parser)
    parser.add_argument("--print", action="store_true", help="print the block for the top .gitignore")
    add_json(parser, plain=False)


def run(arguments: Namespace) -> int:
    root = root_of(arguments, to_check=not arguments.print)
    top = repository_of(root)
    if arguments.print:
        # The blank line, because the file that this is added to may not end with a newline.
        print(f"\n{ignore_block(root.relative_to(top or root).as_posix())}", end="")
        return 0
    if top is None:
        print(f"the-loop: {root} is in no git repository, so there is nothing to check", file=sys.stderr)
        return 0
    findings = [
        Finding(shown(each.path), each.problem, each.rule and shown(each.rule), shown(each.fix))
        for each in check_ignore(top, root)
    ]
    for each in findings:
        if not wants_json(arguments):
            by = f" by {each.rule}" if each.rule else ""
            print(printable(f"{each.path} {_WORDS[each.problem]}{by}. {each.fix}"))
        else:
            emit(each)
    return 1 if findings else 0
