"""What the design promises for one item on the instance `here`. It shares no code with the product."""

from dataclasses import dataclass, field

MAX_RETRIES = 3


@dataclass(eq=False)
class StoredComment:
    comment: object
    word: str | None  # what the agent would find in its input
    command: str | None = None
    address: str | None = None
    trusted: bool = True
    listed_at: object = None

    @property
    def at(self):
        return self.comment.created_at


@dataclass
class Item:
    issue: object
    state: str = "idle"  # or running, or paused
    commanded_at: object = None
    started_at: object = None
    closed_at: object = None
    given_away_at: object = None
    unheard: list = field(default_factory=list)
    recorded: list = field(default_factory=list)
    refused: list = field(default_factory=list)
    pending: dict = field(default_factory=dict)  # word to failed attempts
    gave_up: dict = field(default_factory=dict)  # word to the build that gave up
    turns: list = field(default_factory=list)  # the input of each turn that had any
    answered: list = field(default_factory=list)

    @property
    def runs(self):
        return self.state == "running" and not self.given_away_at

    def takes(self, said, mode):
        if said.address not in (None, "here"):
            return False
        if self.commanded_at and not self.given_away_at:
            return True
        if self.given_away_at and not said.address and said.command != "do":
            return False
        return mode == "open" or (mode == "addressed" and said.address == "here")

    def hear(self, said, mode):
        self.unheard.remove(said)
        self.end_if_closed(before=said.at)
        if not said.trusted:
            return
        is_latest = all(said.at > at for at in (self.commanded_at, self.given_away_at) if at)
        if not self.takes(said, mode):
            self.refused.append(said)
            if said.command == "do" and said.address == "there" and is_latest:
                self.given_away_at = said.at
            return
        self.recorded.append(said)
        if said.command and not (is_latest and self.apply_command(said)):
            return
        if said.word and self.runs and said.at >= self.started_at:
            self.pending[said.word] = 0

    def apply_command(self, said):
        is_active = self.state != "idle" and not self.given_away_at
        if said.command == "do":
            if self.issue.state == "closed" and said.at > self.closed_at:
                return False
            self.started_at = self.started_at if is_active else said.at
            self.pending = dict.fromkeys(self.gave_up, 0) | (self.pending if is_active else {})
            self.gave_up = {}
        elif said.command != "stop" and not is_active:
            return False
        self.state = {"stop": "idle", "pause": "paused"}.get(said.command, "running")
        self.pending = self.pending if self.state == "running" else {}
        self.commanded_at, self.given_away_at = said.at, None
        return True

    def end_if_closed(self, before):
        closed = self.commanded_at and self.closed_at and self.commanded_at < self.closed_at < before
        if closed and not self.given_away_at:
            self.state, self.pending = "idle", {}

    def rearm(self, build):
        again = [word for word, old in self.gave_up.items() if old != build and self.runs]
        self.pending = dict.fromkeys(again, 0) | self.pending
        self.gave_up = {word: old for word, old in self.gave_up.items() if word not in again}

    def work(self, build, *, fails):
        if not (self.runs and self.pending):
            return
        self.turns.append([*self.pending])
        if not fails:
            self.answered.append([*self.pending])
        spent = {word: count + 1 for word, count in self.pending.items() if fails}
        self.gave_up |= {word: build for word, count in spent.items() if count == MAX_RETRIES}
        self.pending = {word: count for word, count in spent.items() if count < MAX_RETRIES}

    def hand_off(self):
        """A refusal leaves no mark that travels, so the new machine judges those comments for itself."""
        self.unheard = sorted([*self.refused, *self.unheard], key=lambda said: said.at)
        self.refused, self.given_away_at = [], None
