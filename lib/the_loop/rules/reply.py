"""The parts of an agent's last message: the reply, and what it has put between tags."""

import re

from the_loop.rules.shape import Shape

_OPENING = re.compile(r"""<(pull-request|findings|question|answer)(?: to=["']?([0-9]{1,20})["']?)?>""")
_BULLET = re.compile(r"(?:[-*+]|[0-9]+[.)])\s+")


class Reply(Shape, frozen=True):
    text: str
    title: str | None = None
    description: str = ""
    answers: dict[int, str] = {}
    findings: tuple[str, ...] | None = None
    question: bool = False


def read_reply(message: str, notes: frozenset[int] = frozenset()) -> Reply:
    """A tag counts at the start of a line. A question, or an answer to no such note, stays in the text."""
    rest: list[str] = []
    parts: dict[str | int, list[str]] = {}
    into, closing = rest, ""
    for line in message.split("\n"):
        if not closing and (tag := _OPENING.match(line)):
            key = int(tag[2]) if tag[2] else tag[1]
            into = parts.setdefault(key, [])
            into = into if key in ("pull-request", "findings", *notes) else rest
            closing, line = f"</{tag[1]}>", line[tag.end() :]
        if closing and line.rstrip().endswith(closing):
            into.append(line.rstrip().removesuffix(closing))
            into, closing = rest, ""
        else:
            into.append(line)
    texts = {key: "\n".join(lines).strip() for key, lines in parts.items()}
    title, _, description = texts.get("pull-request", "").partition("\n")
    return Reply(
        text="\n".join(rest).strip(),
        title=title.lstrip("# ") or None,
        description=description.strip(),
        answers={key: text for key, text in texts.items() if isinstance(key, int) and text},
        findings=_findings(texts["findings"]) if "findings" in texts else None,
        question="question" in texts,
    )


def _findings(text: str) -> tuple[str, ...]:
    items = (" ".join(item.split()) for item in re.split(rf"(?m)^{_BULLET.pattern}", text))
    return tuple(item for item in items if item.lower().strip(".") not in ("", "none", "no findings"))
