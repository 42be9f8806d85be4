"""The shape of the source."""

import ast

from tests.support.loop import ROOT

PACKAGE = ROOT / "lib/the_loop"
LAYERS = ["commands", "web", "cycle", "turns", "workflow", "forge", "agents", "state", "config", "rules"]
IMPURE = {"os", "sys", "pathlib", "subprocess", "socket", "time", "random", "requests", "shutil"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def modules(layer):
    return [
        (path.relative_to(PACKAGE), name)
        for path in (PACKAGE / layer).rglob("*.py")
        for name in imports(path)
    ]


def test_imports_point_down_the_layers():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(LAYERS)
    for index, layer in enumerate(LAYERS):
        above = tuple(f"the_loop.{name}." for name in LAYERS[:index])
        assert [each for each in modules(layer) if f"{each[1]}.".startswith(above)] == []


def test_the_rules_are_pure():
    assert [each for each in modules("rules") if each[1].partition(".")[0] in IMPURE] == []


def test_nothing_above_the_forge_layer_imports_an_adapter():
    adapters = ("the_loop.forge.github", "the_loop.forge.gitea")
    others = (each for layer in LAYERS if layer != "forge" for each in modules(layer))
    assert [each for each in others if each[1].startswith(adapters)] == []
