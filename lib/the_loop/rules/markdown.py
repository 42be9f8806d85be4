"""Where things stand in a Markdown text, by markdown-it's own rules. Slow to import: do so only on need."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from markdown_it import MarkdownIt, rules_inline
from markdown_it.helpers import parseLinkLabel
from markdown_it.token import Token

_LINE_END = re.compile(r"\r\n?|\n")
_MARK = re.compile(r"\\[^\r\n]|[`<\[\]]")


class Part(NamedTuple):
    kind: str
    start: int
    end: int
    token: Token | None = None


@cache
def _parser(literal: bool) -> MarkdownIt:
    options = {"html": not literal, "inline_definitions": True}
    parser = MarkdownIt("commonmark", options).enable("table").disable("inline")
    return parser.disable("reference") if literal else parser


def blocks(text: str, *, literal: bool = False) -> Iterator[Part]:
    """The blocks that hold text, in order, each as whole lines with any `>` or `-` before them.

    The kinds are paragraph, heading, tr, fence, code_block, html_block and definition; what lies between
    them is `other`. A `literal` reading takes HTML and link definitions for plain text.
    """
    starts = [0, *(end.end() for end in _LINE_END.finditer(text)), len(text)]
    done = 0
    for token in _parser(literal).parse(text.removeprefix("\ufeff")):
        kind = token.type.removesuffix("_open")
        if token.map and kind in (
            "paragraph",
            "heading",
            "tr",
            "fence",
            "code_block",
            "html_block",
            "definition",
        ):
            start, end = (starts[line] for line in token.map)
            if done < start:
                yield Part("other", done, start)
            yield Part(kind, start, end, token)
            done = end
    if done < len(text):
        yield Part("other", done, len(text))


def spans(text: str, *, literal: bool = False) -> Iterator[Part]:
    """Within one block, in order: code, html, and a link's label and target. A `literal` reading: code."""
    state = rules_inline.StateInline(text, _parser(literal), {}, [])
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
        elif mark[0] == "[" and not literal and "](" in text and rules_inline.link(state, True):
            end, label_end = state.pos, parseLinkLabel(state, start)
            targets[label_end], state.pos = end, start + 1
            yield Part("label", start, label_end)
        else:
            state.pos = mark.end()


def missing_fence(text: str) -> str:
    """What must follow the text so that later lines are not taken for its code."""
    *_, last = blocks(f"{text}\n\n.", literal=True)
    if last.token is None or last.kind != "fence":
        return ""
    return last.token.markup if text.endswith("\n") else f"\n{last.token.markup}"
