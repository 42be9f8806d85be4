"""An item's own clone. It is untrusted: git runs there in the sandbox, and commits leave as a bundle."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from the_loop.agents.claude import PLACEHOLDER_FILES, PLACEHOLDERS, temp_folder
from the_loop.config.model import Config
from the_loop.rules.refs import Ref
from the_loop.rules.shape import Shape
from the_loop.state.files import make_folder, remove_tree
from the_loop.state.paths import CHECKOUT
from the_loop.turns.cache import Cache, GitError
from the_loop.turns.run import run_confined
from the_loop.turns.workspace import workspace

LEFTOVERS = "Commit the edits that the agent left"
_SCRIPT = Path(__file__).with_name("scripts") / "checkout.sh"


class Tips(Shape, frozen=True):
    """Commits, as the cache has them."""

    base: str
    published: str | None  # the item's branch on the forge
    last_seen: str | None  # that branch when this checkout last took from it or gave to it

    @property
    def known(self) -> list[str]:
        return [sha for sha in (self.base, self.published, self.last_seen) if sha]


class Checkout:
    def __init__(self, config: Config, ref: Ref) -> None:
        self.cache = Cache(config, ref)
        self.space = workspace(config, ref)
        self.last_seen_ref = f"refs/the-loop/seen/{ref.number}"
        self.collected_ref = f"refs/the-loop/collected/{ref.number}"
        self._untouched = self.space.scratch / "untouched"  # beside the folders that the sandbox can write
        # Made and removed under another name, so that a crash leaves the checkout whole or absent.
        self._aside = CHECKOUT.path(config.root, f"{ref.slug}~")

    @property
    def exists(self) -> bool:
        return self.space.checkout.is_dir()

    @property
    def is_untouched(self) -> bool:
        """No agent has run here: `setup` has yet to succeed."""
        return self._untouched.exists()

    def _script(self, *args: str, stdin: str = "", folder: Path | None = None) -> str:
        env = {**self.space.env, "EXCLUDED": " ".join(PLACEHOLDER_FILES)}
        space = replace(
            self.space, checkout=folder or self.space.checkout, readable=(self.cache.path,), env=env
        )
        done = run_confined(space, ["/bin/sh", "-c", _SCRIPT.read_text(), "checkout.sh", *args], stdin=stdin)
        if done.exit_code:
            raise GitError(f"git failed in the checkout: {done.stderr.strip()[-2000:]}")
        return done.stdout.strip()

    def create(self, branch: str, tips: Tips) -> None:
        self.cache.clone_to(self._aside)
        make_folder(self._aside / ".git/info")
        (self._aside / ".git/info/exclude").write_text("".join(f"{pattern}\n" for pattern in PLACEHOLDERS))
        self._script("begin", branch, tips.published or tips.base, folder=self._aside)
        self._untouched.touch()
        self._aside.rename(self.space.checkout)

    def ignore_untracked(self) -> None:
        """What `setup` left is no part of the work. After an agent's run, the two cannot be told apart."""
        if self.is_untouched:
            self._script("ignore_untracked")
            self._untouched.unlink()

    def write(self, path: str, text: str) -> None:
        """Commit one file of our own, and nothing else."""
        self._script("write", path, stdin=text)

    def clean_head(self) -> str:
        """The commit that the files are, or "" if they differ from it."""
        return self._script("head_if_clean")

    @contextmanager
    def left_as_it_is(self) -> Iterator[None]:
        """Undo what a check leaves behind, provided that everything was committed before it ran."""
        head = self.clean_head()
        yield
        if head:
            self._script("restore", head)

    def sync(self, tips: Tips, *, start_over: bool = False) -> Literal["branch", "base"] | None:
        """Take in what others have pushed. Returns what conflicts, for the agent to merge."""
        published, last_seen = tips.published or "", tips.last_seen or ""
        said = self._script(
            "sync", str(self.cache.path), tips.base, published, last_seen, "y" * start_over, LEFTOVERS
        )
        if said == "branch":
            return "branch"
        if tips.published and tips.published != tips.last_seen:
            self.cache.set_ref(self.last_seen_ref, tips.published)
        return "base" if said == "base" else None

    def collect(self, tips: Tips) -> str | None:
        """Commit leftover edits, and bring the head into the cache. None if a conflict is unresolved."""
        bundle = self.space.scratch.resolve() / "tmp" / f"{os.urandom(8).hex()}.bundle"
        try:
            head = self._script("collect", str(bundle), LEFTOVERS, *tips.known)
            if head == "unresolved":
                return None
            if bundle.is_file() and bundle.resolve() == bundle:
                self.cache.take_bundle(bundle, self.collected_ref)
                return self.cache.shas(self.collected_ref)[self.collected_ref]
        finally:
            bundle.unlink(missing_ok=True)
        # The checkout's word is not taken for it: the cache also holds other items' commits.
        if not (
            re.fullmatch("[0-9a-f]{40,64}", head)
            and any(self.cache.contains(tip, head) for tip in tips.known)
        ):
            raise GitError("git in the checkout did not hand over its commits")
        return head

    def is_saved(self) -> bool:
        """Whether the forge has, or had, all the work in it. In doubt, no."""
        if not self.exists:
            return True
        try:
            refs = self.cache.shas()
            pushed = (sha for name, sha in refs.items() if not name.startswith("refs/the-loop/collected/"))
            return self._script("is_saved", stdin="".join(f"^{sha}\n" for sha in pushed)) == "saved"
        except GitError:
            return False

    def remove(self) -> None:
        remove_tree(self._aside)
        if self.exists:
            self.space.checkout.rename(self._aside)
            remove_tree(self._aside)
        remove_tree(self.space.scratch)
        remove_tree(temp_folder(self.space.checkout.resolve()))
        if self.cache.path.is_dir():
            for ref in (self.last_seen_ref, self.collected_ref):
                self.cache.set_ref(ref, None)
