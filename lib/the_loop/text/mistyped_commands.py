"""Lines that were meant as a command but are none, each with its reply. A reply never echoes the line."""

import re
from collections.abc import Mapping

from the_loop.text.keywords import Command

_WRAPPED = r"([`*_\"']++)([^`*\"']++)\1[.!]?"
_ARGUMENT = r"\s(?:@|-{0,2}[\w-]++[:=])\S++"
NOTHING_RAN = "That ran no command and started no turn."


def is_typo(typed: str, word: str) -> bool:
    """A letter is wrong, missing or extra, or two are swapped. `stops` and `stopped` are other words."""
    if typed == word:
        return True
    if abs(len(typed) - len(word)) > 1 or len(set(typed) ^ set(word)) > 2 or typed == f"{word}s":
        return False
    from difflib import SequenceMatcher

    likeness = SequenceMatcher(None, typed, word).ratio()
    return likeness > 0.8 or (likeness >= 0.75 and sorted(typed) == sorted(word))


def _words(text: str) -> list[str]:
    return [word for word in (re.sub(r"[\W_]", "", each) for each in text.lower().split()) if word]


class NearMisses:
    def __init__(self, keywords: Mapping[str, Command]) -> None:
        self._keywords = {command: _words(keyword) for keyword, command in keywords.items()}
        self._names = {keyword.split()[0] for keyword in keywords if " " in keyword}

    def reply(self, line: str) -> str | None:
        """`line` opens with no keyword as it stands."""
        text = line.strip()[:200]
        if wrapped := re.fullmatch(_WRAPPED, text):
            text = wrapped[2]
        if not re.match(r"[/@!\\]?\w", text):
            return None
        text = re.sub(_ARGUMENT, "", text)
        words, is_named = _words(text), text.split()[0].lower().strip("/@:,") in self._names
        meant = [command for command, keyword in self._keywords.items() if _resembles(words, keyword)]
        if meant:
            example = f"{{{meant[0]}}}" + " with `@login`" * meant[0].endswith("-collaborator")
            return f"{NOTHING_RAN} If you meant {example}, post that as plain text in a new comment."
        if is_named and len(words) <= 2:
            return f"{NOTHING_RAN} Comment {{help}} to see what you can say."
        return None


def _resembles(words: list[str], keyword: list[str]) -> bool:
    if keyword and "".join(words) == "".join(keyword):  # only the spaces or the punctuation differ
        return True
    # Many a sentence opens with something like a keyword of one word.
    fits = len(words) >= len(keyword) if len(keyword) > 1 else len(words) == len(keyword)
    return fits and all(map(is_typo, words, keyword))
