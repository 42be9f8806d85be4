"""The lines that a comment's author wrote as prose: not quotes, code, hidden HTML or an e-mail's tail."""

import re
from collections import Counter
from collections.abc import Iterator

from the_loop.text.markdown import Part, blocks, spans

_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?")
# GitHub writes a pasted picture as this, and Markdown then takes the lines below it for HTML.
_PICTURE = re.compile(r"(?<![^\r\n])<(?:img|br)\b[^<>\r\n]*+>", re.IGNORECASE)
# Tags that GitHub keeps. It drops others, such as the one in `List<String>`, and they enclose nothing.
_TAG = re.compile(
    r"<!--.*?(?:-->|\Z)|<(/?)(blockquote|code|del|details|div|dl|kbd|ol|pre|q|s|samp|strike|summary|table|tt|ul)"
    r"(?=[\s>])",
    re.IGNORECASE | re.DOTALL,
)

_SIGNATURE = re.compile(
    r"--$|(?:sent from my|get outlook for) \w+|reply to this email directly", re.IGNORECASE
)
_RULE = re.compile(
    r"-{2,}+ ?[^-]{0,20}(?:origin|forward|urspr|weitergeleitet|oorspronk|oprind|opprinn|transféré|reenviad"
    r"|исходн|пересыл|原始|元の|원본)[^-]{0,20}-{2,}$|begin forwarded message:",
    re.IGNORECASE,
)
_FROM = re.compile(
    r"\**(?:from|von|de|da|van|från|fra|od|от|发件人|寄件者|差出人|보낸 사람)\** ?[:\uff1a]", re.IGNORECASE
)
_HEADER = re.compile(r"\**\w[\w -]{0,20}\** ?[:\uff1a]")
_WROTE = re.compile(
    r"wrote|writes|schrieb|écrit|escribió|escreveu|scritto|schreef|skrev|kirjoitti|napisał|pisze|написал|пишет"
    r"|写道|寫道|작성|書きました|@[^\s@]*> ?.$",
    re.IGNORECASE,
)
_DATE_OR_ADDRESS = re.compile(r"\b20\d\d|\d[:/]\d\d|\S@|^on\b", re.IGNORECASE)


def own_lines(body: str) -> Iterator[tuple[int, int]]:
    """The start and end offset of each line, including its line break."""
    text = _PICTURE.sub(lambda tag: "." * len(tag[0]), body)
    parts = [part for part in blocks(text) if part.kind != "other"]
    open_tags: Counter[str] = Counter()
    for part, following in zip(parts, [*parts[1:], None], strict=False):
        source = text[part.start : part.end]
        if part.kind == "html_block":
            _count_tags(source, open_tags)
        elif part.kind in ("paragraph", "heading", "tr"):
            lines = list(_LINE.finditer(source)) if _is_prose(part) else []
            tail = _mail_tail_start(
                [" ".join(line[0].split()) for line in lines],
                following is not None and not _is_prose(following),
            )
            for line in _outside_markup(source, lines[:tail], open_tags):
                yield part.start + line.start(), part.start + line.end()
            if tail is not None:
                return


def _is_prose(part: Part) -> bool:
    # A line above `--` or `===` is a heading to Markdown; one that opens with `#` opens with no keyword.
    return part.kind in ("paragraph", "heading") and part.token is not None and part.token.level == 0


def _outside_markup(
    source: str, lines: list[re.Match[str]], open_tags: Counter[str]
) -> Iterator[re.Match[str]]:
    """The lines that begin outside every span and HTML element."""
    waiting = lines[::-1]
    covered = 0
    for span in [*spans(source), Part("end", len(source), len(source))]:
        while waiting and waiting[-1].start() <= span.start:
            line = waiting.pop()
            if line.start() >= covered and not open_tags.total():
                yield line
        covered = max(covered, span.end)
        if span.kind == "html":
            _count_tags(source[span.start : span.end], open_tags)


def _count_tags(html: str, open_tags: Counter[str]) -> None:
    for closing, name in _TAG.findall(html):
        if name:
            open_tags[name.lower()] = max(0, open_tags[name.lower()] + (-1 if closing else 1))


def _mail_tail_start(lines: list[str], quote_follows: bool) -> int | None:
    """The line of this paragraph at which a mail's signature or earlier message begins."""
    for number, line in enumerate(lines):
        if _SIGNATURE.match(line) or _RULE.match(line):
            return number
        if _FROM.match(line):
            headers = sum(1 for below in lines[number + 1 : number + 4] if _HEADER.match(below))
            if headers >= 2 or re.search(r"\S@", line):
                return number
        # Where the earlier message is marked as a quote, Markdown knows its end, and an answer may follow.
        if line.endswith((":", "\uff1a")) and not (quote_follows and number == len(lines) - 1):
            wrapped = [above[-200:] for above in lines[max(0, number - 2) : number + 1]]
            if _WROTE.search(" ".join(wrapped)) and any(map(_DATE_OR_ADDRESS.search, wrapped)):
                return number
    return None
