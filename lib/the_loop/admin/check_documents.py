"""The gates' verdict on a working tree, without running or changing anything."""

from pathlib import Path

from msgspec.structs import replace

from the_loop.model.workflow_position import Position
from the_loop.workflow.gates import LONGEST_ARTIFACT, Read, document_faults
from the_loop.workflow.graph import Graph
from the_loop.workflow.interpreter import start_position


def folder_reader(tree: Path, spec: str) -> Read:
    def read(name: str) -> str | None:
        # An agent may have made it a link or a pipe, and this runs outside the sandbox.
        path = tree.resolve() / spec / name
        if not path.is_file() or path.resolve() != path:
            return None
        with path.open("rb") as file:
            return file.read(LONGEST_ARTIFACT).decode("utf-8-sig", "replace")

    return read


def inspect(graph: Graph, position: Position | None, read: Read) -> dict[str, list[str]]:
    """The faults of each node that was entered or, without a position, whose artifact exists."""
    if position:
        names = [fact.node for fact in position.log if fact.kind == "entered" and fact.node in graph.nodes]
    else:
        nodes = graph.nodes.items()
        names = [name for name, node in nodes if any(read(file) is not None for file in node.artifacts)]
    position = position or start_position(graph)
    return {name: document_faults(graph, replace(position, node=name), read) for name in dict.fromkeys(names)}
