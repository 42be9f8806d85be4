"""Work in a checkout that is not published, and how the agent and the thread are told about it."""

import posixpath
from collections.abc import Iterable, Sequence

from the_loop.base.structs import JsonStruct
from the_loop.model.outcomes import Term
from the_loop.text.sanitize_incoming import digest
from the_loop.text.sanitize_outgoing import code

_NAMES_SHOWN = 20
_FILES_SHOWN_A_FOLDER = 5


class Kind(Term):
    FILE = "file", "Not committed"
    REPOSITORY = "repository", "A separate git repository inside the checkout"
    BRANCH = "branch", "Commits on another branch"
    DETACHED = "detached", "Commits on no branch"
    STASH = "stash", "Stashed changes"
    OPERATION = "operation", "An unfinished merge, rebase or cherry-pick"
    REWRITTEN = "rewritten", "Pushed commits that were amended or reset"


class Leftover(JsonStruct, frozen=True):
    kind: Kind
    name: str = ""
    version: str = ""  # changes when the content does

    @property
    def key(self) -> str:
        return digest(f"{self.kind}\0{self.name}\0{self.version}")


class Reason(Term):
    """Why the toolkit changed the checkout. `{where}` is the place that keeps the work."""

    STOPPED = "stopped", "The last turn was stopped. Its work is not published, and is kept in {where}."
    STOPPED_EARLY = "stopped-early", "The last turn was stopped before it changed anything."
    BROKEN = "broken", "The checkout was broken, and has been made afresh. The old files are in {where}."
    IN_THE_WAY = "in-the-way", "Uncommitted work was in the way of an update, and is kept in {where}."
    FOLLOWED = (
        "followed",
        "Commits that the checkout had were removed from the branch or its base, or merged in another form. "
        "The checkout has followed, and they must not be brought back.",
    )
    CONFLICT = (
        "conflict",
        "The branch or its base was rewritten, and the agent's new commits do not apply to it. They are not "
        "published, and are kept in {where}. Cherry-pick only those: a merge would bring back the rest.",
    )
    REWRITE_MERGED = (
        "rewrite-merged",
        "The agent rewrote commits that were already pushed. The files are as it left them, but the old "
        "commits stay in the branch's history, since the-loop never force-pushes.",
    )
    REWRITE_REFUSED = (
        "rewrite-refused",
        "The agent rewrote commits that came from the forge, which would take a force-push. Its version is "
        "not published, and is kept in {where}.",
    )
    SETUP_FAILED = (
        "setup-failed",
        "`setup` in `.the-loop/harness-config.yaml` failed, so tools or packages may be missing. It runs "
        "again before each turn until it succeeds, but reaches only `sandbox.allowedDomains` from now on. "
        "It ended with {error}",
    )
    OVER_LIMIT = (
        "over-limit",
        "The sandbox ended an earlier attempt, and would end the same commands again: {error}",
    )
    INCOMPLETE = (
        "incomplete",
        "The checkout lacks a submodule or LFS files, so nothing is pushed until that is fixed: {error}",
    )


class Change(JsonStruct, frozen=True):
    """Something that the toolkit did to the checkout."""

    reason: Reason
    where: str = ""  # a branch of the checkout, a folder relative to it, or else the error

    @property
    def text(self) -> str:
        place = "the folder" if self.reason is Reason.BROKEN else "the checkout's branch"
        return self.reason.meaning.format(where=f"{place} {code(self.where)}", error=code(self.where))


class Unfinished(JsonStruct, frozen=True):
    """Work that an agent has begun, and for which no answer is recorded yet."""

    run: str
    since: str  # the branch's commit when it began


class CheckoutState(JsonStruct, frozen=True):
    """What the toolkit remembers about an item's checkout, where the agent cannot change it."""

    branch: str = ""
    setup_files: dict[str, str] = {}  # the version of each file that `setup` made
    # The ignored files and folders that `setup` made. None for a checkout that 0.1.0 left.
    setup_ignored: frozenset[str] | None = None
    ignored_before_checks: frozenset[str] = frozenset()  # so that none is deleted as the checks' output
    verbatim_files: tuple[str, ...] = ()  # those that git's line-end conversion would change
    reported: frozenset[str] = frozenset()  # the keys of the leftovers that the thread has been told of
    pushed: tuple[str, ...] = ()  # the commits that we sent
    unfinished: Unfinished | None = None
    for_agent: tuple[Change, ...] = ()
    for_thread: tuple[Change, ...] = ()


def by_folder(paths: Iterable[str], most: int) -> list[str]:
    """The paths; but where one top-level folder holds more than `most`, the folder that they share."""
    groups: dict[str, list[str]] = {}
    for path in paths:
        groups.setdefault(path.partition("/")[0], []).append(path)
    return [
        name
        for group in groups.values()
        for name in (group if len(group) <= most else [f"{posixpath.commonpath(group)}/"])
    ]


def describe(leftovers: Sequence[Leftover]) -> list[str]:
    """One line of Markdown for each kind."""
    lines = []
    for kind in Kind:
        if found := [each.name for each in leftovers if each.kind is kind]:
            names = by_folder(found, _FILES_SHOWN_A_FOLDER) if kind is Kind.FILE else found
            shown = [code(name[:200]) for name in names[:_NAMES_SHOWN] if name]
            shown += [f"and {len(names) - _NAMES_SHOWN} more"] if len(names) > _NAMES_SHOWN else []
            lines.append(f"{kind.meaning}: {', '.join(shown)}" if shown else kind.meaning)
    return lines


def as_list(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)
