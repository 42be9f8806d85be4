"""Reads a piece of advice as a person would, to find what it tells them to do."""

import re
from dataclasses import dataclass


@dataclass
class Advice:
    text: str

    @property
    def commands(self):
        """Each as it would be typed, with the budget if one is suggested."""
        budget = "".join(re.findall(r"`(budget:\d+)`", self.text)[:1])
        return [f"{each} {budget}".strip() for each in re.findall(r"`(the-loop [^`]+)`", self.text)]

    @property
    def label(self):
        return next(iter(re.findall(r"[Aa]dd the label `([^`]+)`", self.text)), None)

    @property
    def reopens(self):
        return re.search(r"reopen (it and|this first)", self.text) is not None

    @property
    def invites_a_comment(self):
        return re.search(r"[Cc]omment(,| to| with the goal)", self.text) is not None
