"""Bringing the checkout's branch and the forge's together, so that a push is a fast-forward.

Only the agent's own unpushed commits are carried over. What a person removed from the forge stays removed.
"""

from collections.abc import Sequence

from the_loop.base.structs import JsonStruct
from the_loop.git.checkout import ForgeTips, LocalBranch
from the_loop.git.make_commits import CommitWriter
from the_loop.git.mirror import RepoMirror
from the_loop.model.left_out import Reason


class SyncResult(JsonStruct, frozen=True):
    head: str  # what the branch is to be
    reasons: tuple[Reason, ...] = ()  # what the agent and the thread are told
    set_aside: Reason | None = None  # why the agent's commits are not in `head`
    conflict: bool = False  # with what a person pushed, which the agent must merge


def synced_head(
    mirror: RepoMirror, writer: CommitWriter, commits: LocalBranch, tips: ForgeTips, pushed: Sequence[str]
) -> SyncResult:
    """The mirror must have `commits.head`. `pushed` are the commits that this checkout has sent."""
    head, published, reasons = commits.head, tips.published, list[Reason]()
    # The agent may take back its own commits. Anyone else's would be undone by its tree.
    if commits.rewritten and not (
        commits.rewritten <= set(pushed) and published and mirror.contains(published, commits.synced)
    ):
        return SyncResult(tips.newest, set_aside=Reason.REWRITE_REFUSED)
    new = writer.between(tips.on_forge, head)
    own = {sha: parents for sha, parents in new.items() if sha in commits.own}
    if own != new:  # the rest came from the forge, and a person has removed them there
        moved = None if commits.rewritten else writer.replay(own, tips.newest)
        if not moved:
            return SyncResult(tips.newest, set_aside=Reason.CONFLICT)
        return SyncResult(moved, (Reason.FOLLOWED,))
    if commits.rewritten:
        reasons.append(Reason.REWRITE_MERGED)
        message = "Replace earlier commits with their rewritten version"
        head = writer.commit(f"{head}^{{tree}}", [commits.synced, head], message)
    elif not own:
        return SyncResult(tips.newest)
    if published and not mirror.contains(head, published):
        merged = writer.merge(head, published)
        return SyncResult(merged or head, tuple(reasons), conflict=merged is None)
    return SyncResult(head, tuple(reasons))
