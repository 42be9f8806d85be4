"""The folders in which one item's programs run."""

from collections.abc import Mapping
from pathlib import Path

from the_loop.config.model import Config
from the_loop.rules.errors import LoopError
from the_loop.rules.refs import Ref
from the_loop.rules.shape import Shape


class Workspace(Shape, frozen=True):
    config: Config
    ref: Ref
    checkout: Path
    scratch: Path  # the item's temp and cache folders lie under it
    env: Mapping[str, str] = {}  # for every program run here: THE_LOOP_*, and git's identity
    readable: tuple[Path, ...] = ()  # under the state root, yet to be seen: the repository's cache


class NoSandbox(LoopError):
    """The sandbox or the launcher cannot start. It is the machine's fault, so no attempt is spent."""
