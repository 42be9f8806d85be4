"""What a clone and a push carry besides commits: submodules and LFS files."""

from collections.abc import Sequence

from msgspec.structs import replace

from the_loop.git import lfs, submodules
from the_loop.git.checkout import Checkout, Tips
from the_loop.git.mirror import Remote
from the_loop.git.origin import Origin


class Extras:
    """For a repository with neither, it only looks into the cache: no request, and nothing in the sandbox."""

    def __init__(self, checkout: Checkout, remote: Remote, fork: Remote | None) -> None:
        self._checkout = checkout
        self._origin = Origin(
            checkout.mirror, remote.url, Remote(remote.url.rsplit("/", 2)[0], remote.header)
        )
        # A fork has its own LFS objects, but shares the submodules.
        self._pushed_to = replace(self._origin, url=(fork or remote).url)
        self._fetched: list[str] = []
        self._modules: list[submodules.Submodule] = []
        self._files: list[lfs.Files] = []

    def fetch(self, tips: Tips) -> None:
        """Into the caches."""
        if tips.on_forge == self._fetched:
            return
        self._modules = list(submodules.fetch(self._origin, tips.base, tips.on_forge))
        files = [lfs.fetch(".", tips.base, {tips.newest: self._pushed_to, tips.base: self._origin})]
        for each in self._modules:
            origins = dict.fromkeys(each.commits, each.origin)
            files.append(lfs.fetch(f"{each.parent}/{each.path}", each.base, origins))
        self._files, self._fetched = [*filter(None, files)], tips.on_forge

    def check_out(self, tips: Tips) -> None:
        """Make them match what the checkout has checked out."""
        self.fetch(tips)
        submodules.check_out(self._checkout, self._modules)
        lfs.check_out(self._checkout, self._files)

    def collect(self, head: str, tips: Tips) -> list[str]:
        """Raises Incomplete if a clone of `head` would lack something. Returns the LFS objects to upload."""
        submodules.check(self._origin, head, tips)
        return lfs.collect(self._pushed_to, head, tips, self._checkout.space.checkout)

    def upload(self, ids: Sequence[str], tips: Tips) -> None:
        lfs.upload(self._pushed_to, tips.base, ids)
