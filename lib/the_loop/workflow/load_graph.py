"""Reads a workflow file. It is the only module of this folder that does any I/O."""

from pathlib import Path

from the_loop.base.errors import InputError
from the_loop.config.settings import Config
from the_loop.config.validation import validate
from the_loop.config.yaml_file import read_yaml
from the_loop.text.keywords import Command
from the_loop.workflow.graph import Graph, graph_fault

SHIPPED = Path(__file__).with_name("graphs")


def graph_of(config: Config | None, mode: Command) -> Graph:
    if mode is Command.CONTRIBUTE:
        return load_graph(SHIPPED / "contribute.yaml")
    return load_graph(Path(config.graph.file) if config and config.graph.file else SHIPPED / "full.yaml")


def load_graph(path: Path) -> Graph:
    try:
        graph = validate(read_yaml(path), Graph, str(path))
    except OSError as error:
        raise InputError(f"{path}: cannot read the graph ({error.strerror}). Check graph.file.") from None
    if fault := graph_fault(graph):
        raise InputError(f"{path}: {fault}")
    return graph
