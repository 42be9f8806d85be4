"""Output for human-facing commands: a table on a terminal, and JSON anywhere else."""

import shutil
import sys
import unicodedata
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from itertools import accumulate

from the_loop.text.sanitize_incoming import printable

_GAP = "  "
_NARROWEST = 4


def add_json(parser: ArgumentParser, *, plain: bool = True) -> None:
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON; the default in a pipe")
    if plain:
        form.add_argument("--plain", action="store_true", help="print text, even in a pipe")
    else:
        parser.set_defaults(plain=False)


def wants_json(arguments: Namespace) -> bool:
    return bool(arguments.json or not (arguments.plain or sys.stdout.isatty()))


def print_table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """One line a row. On a terminal that is too narrow, the widest columns are cut. None is an empty cell."""
    table = [[_one_line(cell) for cell in row] for row in (head, *rows)]
    widths = [max(map(_width, column)) for column in zip(*table, strict=True)]
    if sys.stdout.isatty():
        room = shutil.get_terminal_size().columns - len(_GAP) * (len(widths) - 1)
        widths = [min(width, room) for width in widths]
        while sum(widths) > room and max(widths) > _NARROWEST:
            widths[widths.index(max(widths))] -= 1
    for row in table:
        print(_GAP.join(map(_fitted, row, widths)).rstrip())


def print_text(text: str, lead: str = "") -> None:
    """One paragraph after `lead`, wrapped on a terminal, but never within a path or an address."""
    import textwrap

    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    wrapper = textwrap.TextWrapper(
        width, lead, " " * len(lead), break_long_words=False, break_on_hyphens=False
    )
    print(wrapper.fill(_one_line(text)), flush=True)


def _one_line(cell: object) -> str:
    text = "" if cell is None else str(cell)
    return " ".join((text if text.isascii() and text.isprintable() else printable(text)).split())


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    spacing = (each for each in text if unicodedata.category(each) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in spacing)


def _fitted(text: str, width: int) -> str:
    if _width(text) > width:
        text = text[: sum(end < width for end in accumulate(map(_width, text)))] + "…"
    return text + " " * (width - _width(text))
