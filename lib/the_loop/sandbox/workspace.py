"""The folders in which one item's programs run."""

from collections.abc import Mapping
from pathlib import Path

from the_loop.base.errors import LoopError
from the_loop.base.structs import JsonStruct
from the_loop.config.repo_config import RepoConfig
from the_loop.config.settings import Config
from the_loop.model.refs import Ref


class Workspace(JsonStruct, frozen=True):
    config: Config
    ref: Ref
    checkout: Path
    scratch: Path  # the item's temp and cache folders lie under it
    env: Mapping[str, str] = {}  # for every program run here: THE_LOOP_*, and git's identity
    readable: tuple[Path, ...] = ()  # under the state root, yet readable, such as the repository's cache
    # From the agents' own settings. They are given to no program, but may name a key or a certificate.
    agent_variables: Mapping[str, str] = {}
    repo: RepoConfig = RepoConfig()  # for its services and its image


class NoSandbox(LoopError):
    """The sandbox or the launcher cannot start. It is the machine's fault, so no attempt is spent."""
