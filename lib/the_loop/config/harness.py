"""Every key of a repository's harness config. It tunes work on the repository, never the instance."""

from typing import Annotated

from msgspec import Meta

from the_loop.config.validation import validate
from the_loop.config.yaml_file import parse_yaml
from the_loop.rules.shape import Shape

HARNESS_FILE = ".the-loop/harness-config.yaml"


class Harness(Shape, frozen=True):
    """.the-loop/harness-config.yaml."""

    setup: Annotated[
        str | None,
        Meta(description="A shell command, run once in each new checkout: sandboxed, with network."),
    ] = None


def parse_harness(data: bytes | None) -> Harness:
    return validate(parse_yaml(data or b"", HARNESS_FILE) or {}, Harness, HARNESS_FILE)
