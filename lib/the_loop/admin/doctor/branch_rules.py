"""The doctor's checks of whether the forge would take the commits that this config makes."""

from base64 import b64decode
from collections.abc import Iterator

from the_loop.admin.doctor.finding import Finding
from the_loop.base.errors import LoopError
from the_loop.config.repo_config import HARNESS_FILE, parse_repo_config
from the_loop.config.settings import Config
from the_loop.forge.protocol import CodeHost
from the_loop.git.make_commits import CommitWriter
from the_loop.git.mirror import RepoMirror
from the_loop.git.workspace import git_identity
from the_loop.model.forge_objects import Protection
from the_loop.model.record import Record
from the_loop.model.refs import Ref
from the_loop.rules.branch_policy import branch_of
from the_loop.rules.branch_protection import CommitConfig, unchecked_rules, unmet_rules


def branch_findings(config: Config, forge: CodeHost, repo: str) -> Iterator[Finding]:
    try:
        base = parse_repo_config(forge.file(repo, HARNESS_FILE)).base or forge.repository(repo).default_branch
        email = git_identity(config, forge.author(repo))["GIT_AUTHOR_EMAIL"]
        own = branch_of(Record(Ref.of(config.forge.kind, repo, 1)))
        of_base, of_own = forge.protection(repo, base), forge.protection(repo, own)
    except LoopError as error:
        yield Finding(f"{repo} branches", "failed", str(error))
        return
    commits = CommitConfig(email, bool(config.commits.signing_key), config.commits.signoff)
    if of_base.exists:
        yield from _judge(f"{repo} branch {base}", of_base, commits, None)
    else:
        fix = f"Push it, or name another as `base` in {HARNESS_FILE}."
        yield Finding(f"{repo} branch {base}", "failed", "there is no such branch to work from", fix)
    yield from _judge(f"{repo} branch {own.removesuffix('1')}N", of_own, commits, own)


def _judge(
    check: str, rules: Protection, commits: CommitConfig, pushed_branch: str | None
) -> Iterator[Finding]:
    problems = list(unmet_rules(rules, commits, pushed_branch))
    for each in problems:
        yield Finding(check, "failed" if each.is_certain else "warning", each.rule, each.fix)
    if not problems:
        rest = "; ".join(unchecked_rules(rules))
        detail = f"no rule was found against commits by {commits.email}"
        yield Finding(check, "ok", f"{detail}. Not checked: {rest}" if rest else detail)


def signing_key_finding(config: Config, forge: CodeHost, ref: Ref) -> Finding:
    """Sign a commit and look for its key on the forge. `config` has a scratch folder as its state root."""
    check, key = "signing key", config.commits.signing_key
    try:
        signature = _test_signature(config, ref)
    except (LoopError, OSError) as error:
        fix = "Install ssh-keygen, and name an SSH key that has no passphrase or is in ssh-agent."
        return Finding(check, "failed", str(error), fix)
    try:
        account, known = forge.whoami(), forge.signing_keys()
    except LoopError as error:
        return Finding(check, "warning", f"{key} can sign, but the forge did not list its keys: {error}")
    # An SSH signature contains the signer's public key, in the encoding of a `.pub` file's second word.
    if any(b64decode(word) in signature for line in known for word in line.split()[1:2]):
        unseen = "whether the forge has verified the key and the commits' address"
        return Finding(check, "ok", f"{key} can sign, and is a key of {account}. Not checked: {unseen}")
    fix = "Add its public key there as a signing key, unless `commits.email` is another account's."
    return Finding(check, "warning", f"{key} is not among the signing keys of {account}", fix)


def _test_signature(config: Config, ref: Ref) -> bytes:
    mirror = RepoMirror(config, ref)
    mirror.create()
    writer = CommitWriter(mirror, config.commits, git_identity(config, None))
    signed = writer.sign(writer.commit(mirror.git("mktree"), [], "A test"), [])
    commit = mirror.git("cat-file", "commit", signed)
    return b64decode(commit.partition("BEGIN SSH SIGNATURE-----")[2].partition("-----END")[0])
