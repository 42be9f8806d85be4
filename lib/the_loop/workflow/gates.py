"""Exit gates: the toolkit's own verdict on whether a node is done."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Protocol

from the_loop.base.structs import JsonStruct
from the_loop.model.workflow_position import Position
from the_loop.text.sanitize_incoming import digest
from the_loop.workflow.documents import boxes, risk_tier, section, unticked
from the_loop.workflow.graph import Graph

LONGEST_ARTIFACT = 2**20
Read = Callable[[str], str | None]
"""The text of a file in the item's spec folder."""


class Problem(JsonStruct, frozen=True):
    summary: str  # short enough for the record
    output: str = ""

    @property
    def report(self) -> str:
        return f"{self.summary}\n\n{self.output}".strip()


class Evidence(Protocol):
    """One commit."""

    @property
    def files(self) -> str:
        """A digest of its files."""

    def read(self, name: str) -> str | None: ...

    def has_changes(self) -> bool:
        """Outside the spec folder."""


def artifacts_of(graph: Graph, name: str, skipped: Collection[str]) -> list[Mapping[str, Sequence[str]]]:
    """A node's own, and at a human gate those that it shows. Of each mapping, one file is needed."""
    names = [name, *graph.nodes[name].approves]
    nodes = (graph.nodes[each] for each in names if each not in skipped)
    return [node.artifacts for node in nodes if node.artifacts]


def shown_digest(graph: Graph, name: str, skipped: Collection[str], evidence: Evidence) -> str:
    """Of what a person approves at the node: the artifacts that it names, or else all files."""
    if not graph.nodes[name].approves:
        return evidence.files
    files = (file for choices in artifacts_of(graph, name, skipped) for file in choices)
    return digest("\0".join(unticked(evidence.read(file) or "") for file in files))


def _artifact_faults(choices: Mapping[str, Sequence[str]], read: Read) -> Iterator[str]:
    texts = {file: text for file in choices if (text := read(file)) is not None}
    if not texts:
        yield f"{' or '.join(choices)} is missing"
    for file, text in texts.items():
        for title in choices[file]:
            if not section(text, title):
                yield f'{file} has nothing under a heading "{title}"'


def _task_faults(graph: Graph, position: Position, read: Read) -> Iterator[str]:
    for name, node in graph.nodes.items():
        for file in (file for file, titles in node.artifacts.items() if "Tasks" in titles):
            if name not in position.skipped:
                ticks = [ticked for ticked, _ in boxes(section(read(file) or "", "Tasks"))]
                if not ticks:
                    yield f"{file} lists no task"
                elif not all(ticks):
                    yield f"{file} has {ticks.count(False)} tasks left to tick"


def document_faults(graph: Graph, position: Position, read: Read) -> list[str]:
    """The part of the node's gate that needs nothing run."""
    node, faults = graph.nodes[position.node], list[str]()
    own = "\n\n".join(read(file) or "" for file in node.artifacts)
    if "artifacts" in node.exit:
        for choices in artifacts_of(graph, position.node, position.skipped):
            faults += _artifact_faults(choices, read)
    if "tasks-ticked" in node.exit:
        faults += _task_faults(graph, position, read)
    if "criteria-verified" in node.exit:
        ticks = [ticked for ticked, _ in boxes(section(own, "Results"))]
        needed = max(position.criteria, len(ticks), 1)
        if ticks.count(True) < needed:
            faults.append(f"{ticks.count(True)} of {needed} criteria are verified")
    if "risk-tier" in node.exit and own.strip() and risk_tier(own) is None:
        faults.append('the section "Risk tier" does not begin with a digit from 1 to 5')
    return faults


def gate_problem(
    graph: Graph,
    position: Position,
    evidence: Evidence,
    findings: Sequence[str] | None,
    run_checks: Callable[[], Problem | None],
) -> Problem | None:
    """`findings` are from the agent's last message. The checks are run only if all else is in order."""
    hooks = graph.nodes[position.node].exit
    faults = document_faults(graph, position, evidence.read)
    if "changes" in hooks and not evidence.has_changes():
        faults.append("nothing has changed outside the spec folder")
    if "findings" in hooks and findings is None:
        faults.append("the last message has no <findings> block")
    if faults:
        return Problem("; ".join(faults))
    return run_checks() if "checks" in hooks else None


def checks_caveat(commands: Sequence[str], changed_files: Sequence[str]) -> str | None:
    """Why passing checks may prove less than they seem to."""
    if not commands:
        return "The repository names no check commands, so none ran."
    words = {word.removeprefix("./") for command in commands for word in command.split()}
    words |= {"Makefile"} if "make" in words else set()
    edited = ", ".join(name for name in changed_files if name in words)
    return f"The change edits a file that a check names: {edited}" if edited else None
