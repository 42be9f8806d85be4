"""The changes to CI files that a push would bring, which wait for a person."""

from the_loop.git.checkout import ForgeTips
from the_loop.git.mirror import RepoMirror
from the_loop.rules.branch_policy import CI_PATHS


def ci_changes(mirror: RepoMirror, head: str, tips: ForgeTips) -> tuple[str, str]:
    """A line with the blob and the path of each, and their diff. Both are empty if there is none."""

    def blobs(old: str, new: str) -> dict[str, str]:
        return {file.path: file.blob for file in mirror.changes(old, new, *CI_PATHS)}

    # What is on the branch already, or came with a merge of the base, is not the agent's doing.
    forked = mirror.fork_point(tips.base, head)
    before = tips.published or forked
    own = blobs(before, head)
    merged = blobs(mirror.fork_point(tips.base, before), forked) if own else {}
    paths = [path for path, blob in own.items() if merged.get(path) != blob]
    diff = mirror.git("--literal-pathspecs", "diff", before, head, "--", *paths) if paths else ""
    return "\n".join(f"{own[path]} {path}" for path in paths), diff
