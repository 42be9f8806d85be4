"""The parts of an agent's last message: the reply, the pull request's text, and inline answers."""

import re

from the_loop.rules.shape import Shape

_OPENING = re.compile(r"""<(?:pull-request|(answer) to=["']?([0-9]{1,20})["']?)>""")


class Reply(Shape, frozen=True):
    text: str
    title: str | None = None
    description: str = ""
    answers: dict[int, str] = {}


def read_reply(message: str, notes: frozenset[int]) -> Reply:
    """A tag counts at the start of a line. An answer to no note of this turn stays in the reply."""
    rest: list[str] = []
    proposal: list[str] = []
    answers: dict[int, list[str]] = {}
    into, closing = rest, ""
    for line in message.split("\n"):
        if not closing and (tag := _OPENING.match(line)):
            closing, line = f"</{tag[1] or 'pull-request'}>", line[tag.end() :]
            into = (
                proposal
                if not tag[1]
                else answers.setdefault(int(tag[2]), [])
                if int(tag[2]) in notes
                else rest
            )
        if closing and line.rstrip().endswith(closing):
            into.append(line.rstrip().removesuffix(closing))
            into, closing = rest, ""
        else:
            into.append(line)
    title, _, description = "\n".join(proposal).strip().partition("\n")
    texts = {number: text for number, lines in answers.items() if (text := "\n".join(lines).strip())}
    return Reply("\n".join(rest).strip(), title.lstrip("# ") or None, description.strip(), texts)
