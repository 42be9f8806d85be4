"""A graph as a Mermaid diagram."""

from the_loop.workflow.graph import Graph


def mermaid(graph: Graph) -> str:
    ids = {name: f"n{index}" for index, name in enumerate(graph.nodes)}
    shapes = {"human": '{{"%s"}}', "agent": '["%s"]', "nobody": '(["%s"])'}
    lines = ["flowchart TD"]
    for name, node in graph.nodes.items():
        lines.append(f"  {ids[name]}{shapes[node.actor] % name}")
        if node.edges.passed:
            lines.append(f"  {ids[name]} --> {ids[node.edges.passed]}")
        if node.edges.changed:
            lines.append(f"  {ids[name]} -. changed .-> {ids[node.edges.changed]}")
    return "\n".join(lines) + "\n"
