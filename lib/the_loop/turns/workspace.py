"""The folders in which one item's programs run."""

import os
from collections.abc import Mapping
from pathlib import Path

from the_loop.config.model import Config
from the_loop.rules.errors import LoopError
from the_loop.rules.refs import Ref
from the_loop.rules.shape import Shape
from the_loop.state.paths import CHECKOUT, SCRATCH

_IDENTITY = {"NAME": "the-loop", "EMAIL": "the-loop@localhost"}


class Workspace(Shape, frozen=True):
    config: Config
    ref: Ref
    checkout: Path
    scratch: Path  # the item's temp and cache folders lie under it
    env: Mapping[str, str] = {}  # for every program run here: THE_LOOP_*, and git's identity
    readable: tuple[Path, ...] = ()  # under the state root, yet to be seen: the repository's cache


class NoSandbox(LoopError):
    """The sandbox or the launcher cannot start. It is the machine's fault, so no attempt is spent."""


def workspace(config: Config, ref: Ref, **variables: str) -> Workspace:
    env = {"THE_LOOP_REF": str(ref), "GIT_CONFIG_GLOBAL": os.devnull, "GIT_EDITOR": "true", **variables}
    if config.instance.name:
        env["THE_LOOP_INSTANCE"] = config.instance.name
    for role in ("AUTHOR", "COMMITTER"):
        for field, default in _IDENTITY.items():
            env[f"GIT_{role}_{field}"] = os.environ.get(f"GIT_AUTHOR_{field}", default)
    return Workspace(
        config, ref, CHECKOUT.path(config.root, ref.slug), SCRATCH.path(config.root, ref.slug), env
    )
