"""The folders in which one item's programs run."""

import os
from collections.abc import Mapping
from pathlib import Path

from the_loop.base.errors import LoopError
from the_loop.base.structs import JsonStruct
from the_loop.config.settings import Config
from the_loop.model.forge_objects import Author
from the_loop.model.refs import Ref
from the_loop.state.paths import CHECKOUT, SCRATCH, SET_ASIDE
from the_loop.state.sessions import read_session

_UNKNOWN_AUTHOR = Author("the-loop", "the-loop@localhost")


class Workspace(JsonStruct, frozen=True):
    config: Config
    ref: Ref
    checkout: Path
    scratch: Path  # the item's temp and cache folders lie under it
    env: Mapping[str, str] = {}  # for every program run here: THE_LOOP_*, and git's identity
    readable: tuple[Path, ...] = ()  # under the state root, yet readable, such as the repository's cache


class NoSandbox(LoopError):
    """The sandbox or the launcher cannot start. It is the machine's fault, so no attempt is spent."""


def workspace(config: Config, ref: Ref, **variables: str) -> Workspace:
    env = {"THE_LOOP_REF": str(ref), "GIT_CONFIG_GLOBAL": os.devnull, "GIT_EDITOR": "true", **variables}
    if config.instance.name:
        env["THE_LOOP_INSTANCE"] = config.instance.name
    session = read_session(config.root, ref)
    env |= git_identity(config, session.author if session else None)
    checkout, scratch, set_aside = (
        place.path(config.root, ref.slug) for place in (CHECKOUT, SCRATCH, SET_ASIDE)
    )
    # If the checkout loses its .git, git must not find a repository further up.
    env["GIT_CEILING_DIRECTORIES"] = str(checkout.parent.resolve())
    return Workspace(config, ref, checkout, scratch, env, (set_aside,))


def git_identity(config: Config, account: Author | None) -> dict[str, str]:
    """Git's variables for who commits: by the config, else the environment, else the token's account."""
    account = account or _UNKNOWN_AUTHOR
    fields = {
        "NAME": config.commits.name or os.environ.get("GIT_AUTHOR_NAME") or account.name,
        "EMAIL": config.commits.email or os.environ.get("GIT_AUTHOR_EMAIL") or account.email,
    }
    return {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in fields.items()}
