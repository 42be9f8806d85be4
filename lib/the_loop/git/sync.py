"""Bringing the checkout's branch and the forge's together, so that a push is a fast-forward.

Only the agent's own unpushed commits are carried over. What a person removed from the forge stays removed.
"""

from collections.abc import Sequence

from the_loop.base.structs import JsonStruct
from the_loop.git.checkout import Commits, Tips
from the_loop.git.make_commits import History
from the_loop.git.mirror import RepoMirror
from the_loop.model.left_out import Reason


class Synced(JsonStruct, frozen=True):
    head: str  # what the branch is to be
    reasons: tuple[Reason, ...] = ()  # to tell
    set_aside: Reason | None = None  # the agent's commits are not in `head`
    conflict: bool = False  # with what a person pushed, which the agent must merge


def synced_head(
    mirror: RepoMirror, history: History, commits: Commits, tips: Tips, pushed: Sequence[str]
) -> Synced:
    """The cache must have `commits.head`. `pushed` are the commits that this checkout has sent."""
    head, published, reasons = commits.head, tips.published, list[Reason]()
    # The agent may take back its own commits. Anyone else's would be undone by its tree.
    if commits.rewritten and not (
        commits.rewritten <= set(pushed) and published and mirror.contains(published, commits.synced)
    ):
        return Synced(tips.newest, set_aside=Reason.REWRITE_REFUSED)
    new = history.between(tips.on_forge, head)
    own = {sha: parents for sha, parents in new.items() if sha in commits.own}
    if own != new:
        moved = None if commits.rewritten else history.replay(own, tips.newest)
        return Synced(moved, (Reason.FOLLOWED,)) if moved else Synced(tips.newest, set_aside=Reason.CONFLICT)
    if commits.rewritten:
        reasons.append(Reason.REWRITE_MERGED)
        message = "Replace earlier commits with their rewritten version"
        head = history.commit(f"{head}^{{tree}}", [commits.synced, head], message)
    elif not own:
        return Synced(tips.newest)
    if published and not mirror.contains(head, published):
        merged = history.merge(head, published)
        return Synced(merged or head, tuple(reasons), conflict=merged is None)
    return Synced(head, tuple(reasons))
