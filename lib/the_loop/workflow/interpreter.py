"""The interpreter: from a position and what happened, to the next position. It is pure."""

from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime

from msgspec.structs import replace

from the_loop.base.structs import JsonStruct
from the_loop.config.repo_config import Reviews
from the_loop.model.workflow_position import Position, WorkflowLogEntry, WorkflowLogKind
from the_loop.text.sanitize_incoming import digest
from the_loop.workflow.gates import Problem
from the_loop.workflow.graph import Graph, Node

_LONGEST_LOG_ENTRY = 1500


class InterpreterSettings(JsonStruct, frozen=True):
    """What the interpreter needs besides the graph."""

    now: datetime
    reviews: Reviews = Reviews()
    critics: tuple[str, ...] = ()  # those that can run
    retries: int = 3
    criteria: int = 0  # success criteria that maintainers have stated


def start_position(graph: Graph) -> Position:
    return Position(graph.name, graph.start, "working")


class Interpreter:
    def __init__(self, graph: Graph, position: Position, settings: InterpreterSettings) -> None:
        self.graph, self.position, self._settings = graph, position, settings
        self.entered = False  # a node was entered, so its entry hooks are due
        self.asks = False  # a person is to be asked, or asked again
        self.why = ""  # the reason to give them, if it is not obvious

    @property
    def node(self) -> Node:
        return self.graph.nodes[self.position.node]

    def note(self, kind: WorkflowLogKind, text: str) -> None:
        line = " ".join(text.split())[:_LONGEST_LOG_ENTRY]
        entry = WorkflowLogEntry(self._settings.now, self.position.node, kind, line)
        self.position = replace(self.position, log=(*self.position.log, entry))

    def note_once(self, kind: WorkflowLogKind, text: str) -> None:
        if all(entry.text != text for entry in self.position.log):
            self.note(kind, text)

    def record_checks(self, sha: str, files: str, commands: Sequence[str], problem: Problem | None) -> None:
        """`files` is a digest of the commit's, so that the checks need not run on them again."""
        if problem:
            self.note("checks", f"FAILED at {sha[:12]}: {problem.summary}")
        else:
            self.note("checks", f"passed at {sha[:12]}: {'; '.join(commands)}")
            self.position = replace(self.position, checked=files)

    def park(self, input_ids: Iterable[str]) -> None:
        self.position = replace(self.position, parked=tuple(input_ids))

    def restart(self) -> None:
        """Enter the first node. Only the log is kept."""
        self.position = replace(start_position(self.graph), log=self.position.log)
        self.enter(self.graph.start)

    def enter(self, name: str) -> None:
        """Go to the node, or past it if there is nothing to do there."""
        self._place(name)
        node = self.node
        if self.graph.is_skipped(name, self.position.skipped):
            return self._follow()
        self.note("entered", "")
        reviews = "findings" in node.exit or "critics" in node.entry
        if reviews and self._rounds_allowed() == 0:
            self.note("deviation", "The repository asks for no round of this review.")
            return self._follow()
        if "critics" in node.entry and not self._settings.critics:
            self.note("deviation", "No critic is set up, so this review did not run.")
            return self._follow()
        if "goal" in node.entry and self._settings.criteria:
            return self.read_goal()
        self.entered = True
        if node.actor == "human":
            return self._wait()
        if node.actor == "agent":
            return self._next_round()
        self.position = replace(self.position, status="done")
        return None

    def _place(self, name: str) -> None:
        fresh = replace(self.position, failures=0, rounds=0, findings=(), critic=None, request=None)
        self.position = replace(fresh, node=name, status="working", ends_at=None)

    def _follow(self) -> None:
        assert self.node.edges.passed, "a graph is refused at load if it has a dead end"
        self.enter(self.node.edges.passed)

    def _wait(self) -> None:
        following = self.node.edges.passed or ""
        ends_at = following if self.graph.nodes[following].actor == "nobody" else None
        self.position = replace(self.position, status="waiting", failures=0, ends_at=ends_at)
        self.asks = True

    def escalate(self, why: str) -> None:
        self.position = replace(self.position, status="escalated", critic=None)
        self.asks, self.why = True, why

    def choose(self, unticked: Collection[str], actor: str) -> None:
        skipped = tuple(name for name, node in self.graph.nodes.items() if node.optional and name in unticked)
        self.position = replace(self.position, skipped=skipped)
        self.note("chosen", f"{actor} chose the phases")
        if skipped:
            self.note("deviation", f"{actor} left out {', '.join(skipped)}.")
        self._follow()

    def read_goal(self) -> None:
        if not self._settings.criteria:
            return self._wait()
        self.position = replace(self.position, criteria=self._settings.criteria)
        self.note("chosen", f"a goal and {self._settings.criteria} success criteria were stated")
        return self._follow()

    def approve(self, actor: str, files: str) -> None:
        """An authorized person lets the item through. `files` is a digest of the branch as it stands."""
        position, back_to = self.position, self.position.back_to
        commit = f" at {position.request.commit[:12]}" if position.request else ""
        if position.status == "waiting" and position.request:
            self.note("approved", f"approved by {actor}{commit}")
            approvals = position.approvals | {position.node: position.request.digest}
            self.position = replace(self.position, approvals=approvals, back_to=None)
            return self.enter(back_to) if back_to else self._follow()
        if position.signing_off:
            self.note("approved", f"security sign-off by {actor}{commit}")
            self.position = replace(self.position, unsigned_tier=None)
            return self._follow()
        self.note("deviation", f"{actor} let it through although its gate had not passed.")
        self.position = replace(self.position, checked=files, failures=0)
        if self.node.actor == "human":
            return self._wait()
        needs_sign_off = position.unsigned_tier and "risk-tier" in self.node.exit
        return self._ask_sign_off() if needs_sign_off else self._follow()

    def ask_again(self) -> None:
        """What was shown has changed before the approval came."""
        self.note("deviation", "An approval came for work that has changed since, and did not count.")
        self.asks, self.why = True, "That approval did not count: the work has changed since it was shown."

    def lapse_changed(self, digest_of: Callable[[str], str]) -> None:
        """Go back to the first gate whose approved work has changed. `digest_of` gives what it shows now."""
        here, position = self.position.node, self.position
        passed = (gate for gate in self.graph.nodes if gate in position.approvals)
        gates = [gate for gate in passed if digest_of(gate) != position.approvals[gate]]
        if not gates:
            return
        approvals = {name: approved for name, approved in position.approvals.items() if name not in gates}
        # With several, the work between them is done again, so that none is jumped over.
        back_to = (position.back_to or here) if len(gates) == 1 else None
        self._place(gates[0])
        self.position = replace(self.position, approvals=approvals, back_to=back_to)
        self.why = f"The earlier approval has lapsed, since what it covered was changed during {here}."
        self.note("deviation", self.why)

    def fail(self, problem: Problem) -> None:
        failures = 1 if self.position.status == "escalated" else self.position.failures + 1
        self.position = replace(self.position, status="working", failures=failures)
        self.asks = False
        self.note("failed", problem.summary)
        if failures > self._settings.retries:
            self.escalate(f"Its gate has failed {failures} times in a row.")

    def succeed(self, findings: Sequence[str], tier: int | None, *, changed: bool) -> None:
        """The exit gate has passed, after a turn of the item's own agent."""
        node = self.node
        self.position = replace(self.position, status="working", failures=0)
        if node.actor == "human":
            if changed and not node.approves:
                self.note("deviation", "The work was changed here, after the agents' reviews.")
            back_to = node.edges.changed if self.position.request else None
            return self.enter(back_to) if back_to else self._wait()
        if "findings" in node.exit:
            return self._end_round(self.count_findings(findings, "the agent"))
        if "critics" in node.entry:
            return self._end_round(True)
        if tier is not None:
            self.note("risk", f"tier {tier}")
            if tier >= self._settings.reviews.human_sign_off_min_tier:
                highest = max(tier, self.position.unsigned_tier or tier)
                self.position = replace(self.position, unsigned_tier=highest)
            if self.position.unsigned_tier:
                return self._ask_sign_off()
        return self._follow()

    def _ask_sign_off(self) -> None:
        self.escalate(f"The risk was rated tier {self.position.unsigned_tier}, so a person must sign off.")

    def count_findings(self, findings: Sequence[str], reviewer: str) -> bool:
        """Count a round of review; True if it found something new."""
        known, digests = self.position.findings, [digest(" ".join(each.lower().split())) for each in findings]
        rounds = self.position.rounds + 1
        self.position = replace(
            self.position, rounds=rounds, findings=tuple(dict.fromkeys([*known, *digests]))
        )
        self.note("review", f"round {rounds} by {reviewer}: {'; '.join(findings) or 'no findings'}")
        if self._settings.reviews.escalate_on_repeat_finding and not set(digests).isdisjoint(known):
            self.escalate("A finding has come up again after it was to be fixed.")
        return not set(digests) <= set(known)

    def take_critic_review(self, findings: Sequence[str] | None, failure: str) -> None:
        """With findings, the item's own agent has the next turn."""
        critic = self.position.critic or ""
        self.position = replace(self.position, critic=None)
        if findings is None:
            self.position = replace(self.position, rounds=self.position.rounds + 1)
            self.note("deviation", f"Round {self.position.rounds} by {critic} could not run: {failure}.")
            self._end_round(True)
        elif not self.count_findings(findings, critic):
            self._end_round(False)

    def _rounds_allowed(self) -> int:
        reviews = self._settings.reviews
        return reviews.critic_review_count if "critics" in self.node.entry else reviews.self_review_count

    def _end_round(self, found_new: bool) -> None:
        if self.position.status == "escalated":
            return
        settled = not found_new and self._settings.reviews.stop_on_no_new_findings
        if settled or self.position.rounds >= self._rounds_allowed():
            self._follow()
        else:
            self._next_round()

    def _next_round(self) -> None:
        critics = self._settings.critics if "critics" in self.node.entry else ()
        critic = critics[self.position.rounds % len(critics)] if critics else None
        self.position = replace(self.position, critic=critic)
