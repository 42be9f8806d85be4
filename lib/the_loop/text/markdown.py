"""The offsets of blocks and spans in Markdown, from markdown-it. Slow to import, so import it late."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from markdown_it import MarkdownIt, rules_block, rules_inline
from markdown_it.helpers import parseLinkLabel
from markdown_it.token import Token

_LINE_END = re.compile(r"\r\n?|\n")
_LEAVES = {"paragraph", "heading", "tr", "fence", "code_block", "html_block", "definition"}
_MARK = re.compile(r"\\[^\r\n]|[`<\[\]]")


class Part(NamedTuple):
    kind: str
    start: int
    end: int
    token: Token | None = None
    columns: int = 0  # of the table that a row belongs to


@cache
def _parser(literal: bool) -> MarkdownIt:
    options = {"html": not literal, "inline_definitions": True}
    parser = MarkdownIt("commonmark", options).disable("inline")
    # GitHub looks for a table only where it found no other block; markdown-it would look first.
    parser.block.ruler.before(
        "lheading", "last_table", rules_block.table, {"alt": ["paragraph", "reference"]}
    )
    return parser.disable("reference") if literal else parser


def blocks(text: str, *, literal: bool = False) -> Iterator[Part]:
    """The blocks that hold text, in order, each as whole lines with any `>` or `-` before them.

    What lies between them is `other`. A `literal` reading takes HTML and link definitions for plain text.
    """
    starts = [0, *(end.end() for end in _LINE_END.finditer(text)), len(text)]
    done = 0
    tokens = _parser(literal).parse(text.removeprefix("\ufeff"))
    for index, token in enumerate(tokens):
        kind = token.type.removesuffix("_open")
        if token.map and kind in _LEAVES:
            start, end = (starts[line] for line in token.map)
            if done < start:
                yield Part("other", done, start)
            columns = 0
            while kind == "tr" and tokens[index + 1 + 3 * columns].type != "tr_close":
                columns += 1
            yield Part(kind, start, end, token, columns)
            done = end
    if done < len(text):
        yield Part("other", done, len(text))


def spans(text: str, *, literal: bool = False) -> Iterator[Part]:
    """Within one block, in order: code, html, and a link's label and target. A `literal` reading: code."""
    state = rules_inline.StateInline(text, _parser(literal), {}, [])
    has_links = not literal and "](" in text
    targets: dict[int, int] = {}
    while mark := _MARK.search(text, state.pos):
        start = state.pos = mark.start()
        if start in targets:
            state.pos = targets[start]
            yield Part("target", start + 1, state.pos)
        elif mark[0] == "`":
            rules_inline.backtick(state, True)
            if text[start : state.pos].strip("`"):
                yield Part("code", start, state.pos)
        elif mark[0] == "<" and rules_inline.html_inline(state, True):
            yield Part("html", start, state.pos)
        elif mark[0] == "[" and has_links and rules_inline.link(state, True):
            end, label_end = state.pos, parseLinkLabel(state, start)
            targets[label_end], state.pos = end, start + 1
            yield Part("label", start, label_end)
        else:
            state.pos = mark.end()


def missing_fence(text: str) -> str:
    """What must follow the text so that later lines are not taken for its code."""
    if "```" not in text and "~~~" not in text:
        return ""
    *_, last = blocks(f"{text}\n\n.", literal=True)
    if last.token is None or last.kind != "fence":
        return ""
    return last.token.markup if text.endswith("\n") else f"\n{last.token.markup}"
