"""A repository's cache together with its URL, from which the URLs of its submodules and LFS server start."""

import re
import subprocess

from the_loop.base.structs import JsonStruct
from the_loop.git.mirror import GitError, Offline, PushRefused, Remote, RepoMirror, complaint
from the_loop.rules.remote_urls import is_on_forge, resolve_url

# git and git-lfs have no exit status for an outage, so it is known by their words.
_OUTAGE = (
    r"(?i)could not resolve|no such host|failed to connect|couldn't connect|connection (refused|reset)"
    r"|timed out| timeout(?![\w./-])|Client\.Timeout|too slow| EOF\b"
    r"|rate limit|server error|(error:|HTTP) (408|429|5\d\d)\b"
)


class Incomplete(PushRefused):
    """Submodules or LFS files cannot be had or published, until a person or the agent changes something."""


class Origin(JsonStruct, frozen=True):
    mirror: RepoMirror
    url: str
    forge: Remote  # the forge's site, and the header that holds the token

    def remote_at(self, named: str) -> Remote:
        """For a URL that this repository names. Only one on the forge gets the token."""
        url = resolve_url(named, self.url, self.forge.url)
        if url is None:
            raise Incomplete(f"{self.url} refers to {named}, which is not the URL of a server.")
        return Remote(url, self.forge.header if is_on_forge(url, self.forge.url) else "")


def failure(what: str, done: subprocess.CompletedProcess[bytes]) -> GitError:
    """An outage is waited out. Anything else is told in the thread."""
    said = complaint(done) or done.stdout.decode(errors="replace").strip()[-2000:]
    return (Offline if re.search(_OUTAGE, said) else Incomplete)(f"{what}: {said}")
