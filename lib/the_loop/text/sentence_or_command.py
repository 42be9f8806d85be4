"""Whether the words after a keyword make its line a sentence to the agent, rather than a command."""

import re
from typing import Literal

from the_loop.text.keywords import Command

_POLITE = r"(?i)(?:\W|\b(?:please|pls|now|again|thanks|thank you|then|too)\b)*+"
_NO_TASK = r"(?i)(?:not|never|nothing|you|u|we|i|they)\b(?![-/])|[^.!:;,?]*+\?"
# `stop using X` is about the work. `stop working` and `stop, X is wrong` are about the agent.
_HABIT = (
    r"(?i)(?!(?:work|runn|process|go|spend|wast|burn|pend|miss|dur|\w*th)ing\b|doing (?:any|every)thing)"
    r"(?:\w+ly )?\w{2,}ing\s++(?!(?:now|please|immediately)\b)[^\s,;:.!]"
)
_SUBJECT = r"(?i)(?:is|was|has|does|did|should|seems|works|worked|fails|failed)(?:n['\u2019]t)?\b(?!-)"


def has_prose(rest: str) -> bool:
    return re.fullmatch(_POLITE, rest) is None


def read_as(command: Command, rest: str, message: str) -> Literal["command", "sentence", "doubtful"]:
    """`rest` follows the keyword on its line, and `message` is the part of it that is no option."""
    words = rest.strip()
    # The words run on from the keyword, with no punctuation or option between.
    runs_on = has_prose(message) and re.match(r"\s++(?![\w-]++[:=])[\w`\"'#@]", rest) is not None
    if command in (Command.STOP, Command.PAUSE):  # in doubt these are obeyed, since that does no harm
        return "sentence" if runs_on and re.match(_HABIT, words) else "command"
    if runs_on and (command is Command.HELP or re.match(_SUBJECT, words)):
        return "sentence"
    if runs_on and command is Command.DO and re.match(_NO_TASK, words):
        return "sentence"
    if command is Command.CLEANUP and (has_prose(message) or words.startswith("?")):
        return "doubtful"
    return "doubtful" if command is Command.EXECUTE and (runs_on or words.startswith("?")) else "command"
