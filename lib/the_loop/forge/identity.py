"""Detects that a repository's name now belongs to another repository, which our state is not about."""

from pathlib import Path

from the_loop.forge.protocol import CodeHost, Unavailable
from the_loop.model.forge_objects import Repository
from the_loop.model.refs import RepoRef
from the_loop.state.paths import CURSOR


def same_repository(host: CodeHost, root: Path, repo: RepoRef) -> Repository:
    """The repository of that name, if it is the one that was first polled under it."""
    found, cursor = host.repository(repo.path), CURSOR.read(root, repo.slug)
    if cursor and cursor.repository_id not in (None, found.id):
        raise Unavailable(
            f"the name {repo.path} has passed to another repository. Add the former one's new name to "
            f"repositories; or, if it was deleted, move what is named after {repo.slug} out of {root}"
        )
    return found
