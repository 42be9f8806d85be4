"""The doctor's checks of whether the forge would take the commits that this config makes."""

from collections.abc import Iterator

from the_loop.admin.doctor.finding import Finding
from the_loop.base.errors import LoopError
from the_loop.config.repo_config import HARNESS_FILE, parse_repo_config
from the_loop.config.settings import Config
from the_loop.forge.protocol import Forge
from the_loop.git.make_commits import CommitWriter
from the_loop.git.mirror import RepoMirror
from the_loop.git.workspace import git_identity
from the_loop.model.forge_objects import Protection
from the_loop.model.record import Record
from the_loop.model.refs import Ref
from the_loop.rules.branch_policy import branch_of
from the_loop.rules.branch_protection import Commits, unchecked, unmet
from the_loop.state.files import make_folder


def branch_findings(config: Config, forge: Forge, repo: str) -> Iterator[Finding]:
    try:
        base = parse_repo_config(forge.file(repo, HARNESS_FILE)).base or forge.repository(repo).default_branch
        email = git_identity(config, forge.author(repo))["GIT_AUTHOR_EMAIL"]
        own = branch_of(Record(Ref.of(config.forge.kind, repo, 1)))
        of_base, of_own = forge.protection(repo, base), forge.protection(repo, own)
    except LoopError as error:
        yield Finding(f"{repo} branches", "failed", str(error))
        return
    commits = Commits(email, bool(config.commits.signing_key), config.commits.signoff)
    if of_base.exists:
        yield from _judge(f"{repo} branch {base}", of_base, commits, None)
    else:
        fix = f"Push it, or name another as `base` in {HARNESS_FILE}."
        yield Finding(f"{repo} branch {base}", "failed", "there is no such branch to work from", fix)
    yield from _judge(f"{repo} branch {own.removesuffix('1')}N", of_own, commits, own)


def _judge(check: str, rules: Protection, commits: Commits, pushed_branch: str | None) -> Iterator[Finding]:
    problems = list(unmet(rules, commits, pushed_branch))
    for each in problems:
        yield Finding(check, "failed" if each.is_certain else "warning", each.rule, each.fix)
    if not problems:
        rest = "; ".join(unchecked(rules))
        detail = f"no rule was found against commits by {commits.email}"
        yield Finding(check, "ok", f"{detail}. Not checked: {rest}" if rest else detail)


def sign_a_commit(config: Config, ref: Ref) -> str:
    """As a push would. `config` has a scratch folder for its state root."""
    cache = RepoMirror(config, ref)
    make_folder(cache.path)
    cache.git("init", "--quiet", "--bare")
    writer = CommitWriter(cache, config.commits, git_identity(config, None))
    writer.sign(writer.commit(cache.git("mktree"), [], "A test"), [])
    return f"{config.commits.signing_key} signed a commit. Whether the forge knows the key was not checked"
