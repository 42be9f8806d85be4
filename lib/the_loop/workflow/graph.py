"""A workflow as data: its nodes and edges, and what makes it valid."""

from collections.abc import Collection
from typing import Annotated, Literal

from msgspec import Meta

from the_loop.base.structs import JsonStruct
from the_loop.model.workflow_position import Position

Name = Annotated[str, Meta(pattern=r"^[a-z0-9][a-z0-9-]{0,43}$")]
FileName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$")]
EntryHook = Literal["checklist", "goal", "briefing", "critics"]
ExitHook = Literal[
    "artifacts", "tasks-ticked", "criteria-verified", "changes", "checks", "findings", "risk-tier"
]


class Edges(JsonStruct, frozen=True):
    passed: Name | None = None
    changed: Name | None = None  # from a human gate, when feedback has changed what it shows


class Node(JsonStruct, frozen=True):
    actor: Literal["agent", "human", "nobody"]
    summary: str = ""  # for the checklist
    optional: bool = False
    assignment: str = ""  # at a human gate, what the agent does with feedback
    artifacts: dict[FileName, tuple[str, ...]] = {}  # any one of these files, with its required sections
    approves: tuple[Name, ...] = ()  # whose artifacts a human gate shows; none means the whole change
    entry: tuple[EntryHook, ...] = ()
    exit: tuple[ExitHook, ...] = ()
    edges: Edges = Edges()


class Graph(JsonStruct, frozen=True):
    """A workflow file. The first node is the start."""

    name: Name
    nodes: Annotated[dict[Name, Node], Meta(min_length=1, max_length=100)]

    @property
    def start(self) -> str:
        return next(iter(self.nodes))

    def is_skipped(self, name: str, left_out: Collection[str]) -> bool:
        """A gate is skipped along with all the phases that it approves."""
        approves = self.nodes[name].approves
        return name in left_out or (bool(approves) and set(approves) <= set(left_out))

    def holds(self, position: Position) -> bool:
        return {position.node, position.back_to or position.node} <= self.nodes.keys()


def graph_fault(graph: Graph) -> str | None:
    """The first reason why the graph cannot be run."""
    nodes = graph.nodes
    for name, node in nodes.items():
        for target in filter(None, (node.edges.passed, node.edges.changed, *node.approves)):
            if target not in nodes:
                return f"nodes.{name} names {target}, which is no node"
        if (node.actor == "nobody") != (node.edges.passed is None):
            return f"nodes.{name} is a dead end: a node has edges.passed unless its actor is nobody"
        if node.actor == "nobody" and node.optional:
            return f"nodes.{name} is the end, so it cannot be optional"
        if node.actor != "nobody" and not node.assignment and {"checklist", "goal"}.isdisjoint(node.entry):
            return f"nodes.{name} needs an assignment: the agent's work there, or what it does with feedback"
        if node.optional and not any("checklist" in each.entry for each in nodes.values()):
            return f"nodes.{name} is optional, but no node has the entry hook checklist"
        for hook in node.entry:
            if node.actor != ("agent" if hook == "critics" else "human"):
                return f"nodes.{name}: the entry hook {hook} is not for the actor {node.actor}"
    for name in nodes:
        trail = [name]
        while following := nodes[trail[-1]].edges.passed:
            if following in trail:
                return f"nodes.{name} is a dead end: passing leads round in a circle, and never to the end"
            trail.append(following)
    reached = [graph.start]
    for name in reached:
        edges = nodes[name].edges
        reached += [each for each in {edges.passed, edges.changed} if each and each not in reached]
    unreached = [name for name in nodes if name not in reached]
    return f"nodes.{unreached[0]} is unreachable: no edge leads to it" if unreached else None
