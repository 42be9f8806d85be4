"""The shipped workflows."""

from the_loop.workflow.load_graph import SHIPPED, load_graph

FULL, CONTRIBUTE = (load_graph(SHIPPED / f"{name}.yaml") for name in ("full", "contribute"))
