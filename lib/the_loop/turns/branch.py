"""The item's branch: getting the checkout ready for a turn, and pushing what the turn made."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal

from the_loop.config.harness import HARNESS_FILE, Harness
from the_loop.config.model import Config
from the_loop.rules.branches import CI_PATHS, branch_of_issue
from the_loop.rules.items import Pull, Repository
from the_loop.rules.posting import holds_secret
from the_loop.rules.record import Record
from the_loop.rules.shape import Shape
from the_loop.turns.cache import Behind, GitError, PushRefused, remote_of
from the_loop.turns.checkout import LEFTOVERS, Checkout, Tips
from the_loop.turns.process import Network
from the_loop.turns.run import run_confined
from the_loop.turns.secrets import known_secrets


class NoBase(GitError):
    pass


class Push(Shape, frozen=True):
    result: Literal["nothing-new", "pushed", "conflict", "secret", "held", "refused"]
    head: str | None = None
    detail: str = ""  # for `held`, the changes to CI files; for `refused`, git's words
    diff: str = ""  # for `held`, what a person is asked to let through

    @property
    def is_out(self) -> bool:
        """The forge has all of the checkout's work."""
        return self.result in ("pushed", "nothing-new")


class Branch:
    def __init__(self, config: Config, record: Record, repository: Repository, pull: Pull | None):
        """`pull` is set if the item is itself a pull request."""
        self.checkout = Checkout(config, record.ref)
        self.cache = self.checkout.cache
        self.name = pull.branch if pull else branch_of_issue(record.ref.number)
        self.base = pull.base if pull else repository.default_branch
        self._config, self._record = config, record
        self._repository, self._pull = repository, pull
        self.is_fork = pull is not None and pull.from_fork
        self._published_ref = (
            f"refs/pull/{record.ref.number}/head" if self.is_fork else f"refs/heads/{self.name}"
        )

    def fetch(self) -> Tips:
        extra = [self._published_ref] if self._published_ref.startswith("refs/pull/") else []
        self.cache.fetch(
            remote_of(self._config, self._repository.clone_url), self._repository.default_branch, extra
        )
        return self.tips()

    def tips(self) -> Tips:
        base, seen = f"refs/heads/{self.base}", self.checkout.last_seen_ref
        shas = self.cache.shas(base, self._published_ref, seen)
        if base not in shas:
            raise NoBase(f"the repository has no branch {self.base} to work from; push a first commit")
        return Tips(shas[base], shas.get(self._published_ref), shas.get(seen))

    @cached_property
    def harness(self) -> Harness:
        return self.cache.harness()

    def sync(self, tips: Tips) -> Literal["branch", "base"] | None:
        merged = any(
            link.state == "merged" and link.last_sha == tips.last_seen for link in self._record.pull_requests
        )
        return self.checkout.sync(tips, start_over=merged)

    def set_up(self, tips: Tips, should_stop: Callable[[], bool]) -> None:
        if command := self.harness.setup:
            # It runs the checkout's code, which an agent or a stranger may have written.
            is_base = tips.published is None and self.checkout.is_untouched
            network: Network = "open" if is_base else "allowed"
            space = self.checkout.space
            done = run_confined(space, ["/bin/sh", "-ec", command], network=network, should_stop=should_stop)
            if done.exit_code or done.cut_short:
                how = done.cut_short or f"exit {done.exit_code}"
                hint = "" if is_base else "\nOn a changed checkout it can reach only sandbox.allowedDomains."
                raise GitError(
                    f"`setup` in {HARNESS_FILE} failed ({how}):\n{(done.stdout + done.stderr)[-3000:]}{hint}"
                )
        self.checkout.ignore_untracked()

    def push(self, released: Callable[[str], bool]) -> Push:
        """Never by force. `released` says whether a person has let these changes to CI files through."""
        tips = self.tips()
        for _ in range(3):
            head = self.checkout.collect(tips)
            if head is None:
                return Push("conflict", tips.published)
            if any(self.cache.contains(tip, head) for tip in tips.known):
                return Push("nothing-new", tips.published)
            try:
                return self._hold(head, tips, released) or self._send(head)
            except PushRefused as error:
                return Push("refused", head, str(error))
            except Behind as error:
                refusal, tips = str(error), self.fetch()
                if self.sync(tips) == "branch":
                    return Push("conflict", tips.published)
        return Push("refused", head, refusal)

    def _hold(self, head: str, tips: Tips, released: Callable[[str], bool]) -> Push | None:
        secrets = known_secrets(self._config)
        if any(holds_secret(piece, secrets) for piece in self.cache.new_objects(head, tips.known)):
            return Push("secret", head)

        def changes(*commits: str) -> dict[str, str]:
            fields = self.cache.git(
                "diff", "--raw", "-z", "--no-abbrev", "--no-renames", *commits, "--", *CI_PATHS
            )
            parts = fields.split("\0")
            return {path: entry.split()[3] for entry, path in zip(parts[::2], parts[1::2], strict=False)}

        # What is on the branch already, or came with a merge of the base, is not the agent's doing.
        forked = self.cache.git("merge-base", tips.base, head)
        before = tips.published or forked
        own = changes(before, head)
        merged = changes(self.cache.git("merge-base", tips.base, before), forked) if own else {}
        paths = [path for path, blob in own.items() if merged.get(path) != blob]
        detail = "\n".join(f"{own[path]} {path}" for path in paths)
        if not detail or released(detail):
            return None
        return Push(
            "held", head, detail, self.cache.git("--literal-pathspecs", "diff", before, head, "--", *paths)
        )

    def _send(self, head: str) -> Push:
        pull = self._pull
        if pull and not (pull.can_push and pull.clone_url):
            raise PushRefused("the pull request's fork does not allow edits from maintainers")
        if self.name == self._repository.default_branch and not self.is_fork:
            raise PushRefused("the pull request's branch is the default branch, which is never pushed to")
        self.cache.push(
            remote_of(self._config, (pull and pull.clone_url) or self._repository.clone_url), head, self.name
        )
        for ref in (self._published_ref, self.checkout.last_seen_ref):  # the first is what a retry goes by
            self.cache.set_ref(ref, head)
        return Push("pushed", head)

    def has_own_commits(self, head: str) -> bool:
        return not self.cache.contains(f"refs/heads/{self.base}", head)

    def first_subject(self, head: str) -> str | None:
        subjects = self.cache.git(
            "log", "--reverse", "--no-merges", "--format=%s", f"refs/heads/{self.base}..{head}"
        )
        return next((line for line in subjects.split("\n") if line and line != LEFTOVERS), None)
