"""Random histories of what agents and people do to a branch, held against a model of the published files."""

import os
import random
import shutil
import subprocess

import pytest

from tests.support.loop import eventually
from tests.support.standin import git

LONG = os.environ.get("THE_LOOP_TESTS") == "long"
ACTS = ["commit", "commit", "stray", "stash", "switch"]
PEOPLE = ["nothing", "push", "rewind", "advance base", "purge base", "delete", "merge", "squash", "rebase"]


class World:
    def __init__(self, loop, repo, issue, seed):
        self.loop, self.repo, self.issue, self.random = loop, repo, issue, random.Random(seed)
        self.names = (f"file-{number}" for number in range(1000))
        self.branch, self.merges = "the-loop/issue-1", 0
        self.work = set()  # every file that the agent has made
        self.removed = set()  # commits that people took off the base or the branch
        self.ours = set()  # commits that the toolkit has pushed

    @property
    def tip(self):
        return self.repo.branches.get(self.branch) or self.repo.branches["main"]

    def files(self, commit):
        return set(self.repo.git("ls-tree", "--name-only", commit).split())

    def commits(self, *range):
        return set(self.repo.git("rev-list", *range).split())

    def person(self, act):
        repo, ref = self.repo, f"refs/heads/{self.branch}"
        before, pull = self.commits("main", self.tip), next(iter(repo.open_pulls()), None)
        is_ahead = bool(self.commits(self.tip, "^main"))
        if act == "push" and is_ahead:
            repo.commit(self.branch, {next(self.names): "theirs"})
        elif act == "advance base":
            repo.commit("main", {next(self.names): "theirs"})
        elif act == "rewind" and is_ahead:
            repo.git("update-ref", ref, f"{ref}~")
        elif act == "purge base" and len(self.commits("main")) > 1:
            repo.git("update-ref", "refs/heads/main", "main~")
        elif act == "delete" and is_ahead:
            repo.git("update-ref", "-d", ref)
        elif act in ("merge", "squash", "rebase") and pull and is_ahead and pull.compare().tree:
            pull.merge(method=act)
            self.merges += 1
            self.branch = f"the-loop/issue-1-{self.merges + 1}"
        self.removed |= before - self.commits("main", self.tip)
        self.removed -= self.commits("main", self.tip)

    def script(self):
        """The agent's commands; the commit that it rewrites from, if any; and the files that it commits."""
        lines, added = [], set()
        has_parent = len(self.commits(self.tip)) > 1
        rewrite = self.random.choice([None, None, None, "amend", "reset" if has_parent else None])
        if rewrite:
            how = {"amend": "commit -q --amend --allow-empty -m Amended", "reset": "reset -q --keep HEAD~"}
            lines.append(f"git {how[rewrite]}")
        for act in self.random.choices(ACTS, k=self.random.randint(0, 3)):
            self.work.add(name := next(self.names))
            commit = f"git add {name}; git commit -qm {name}"
            then = {
                "commit": commit,
                "stray": ":",
                "stash": f"git add {name}; git stash -q",
                "switch": f"git switch -qc side-{name}; {commit}",
            }
            lines.append(f"echo mine > {name}; {then[act]}")
            added |= {name} if act == "commit" else set()
            if act == "switch":
                break
        return "; ".join([*lines, ":"]), rewrite, added

    def turn(self):
        loop, gate = self.loop, self.loop.folder / "gate"
        self.person(self.random.choice(PEOPLE))
        if self.random.random() < 0.2:
            shutil.rmtree(loop.root / "local/repositories", ignore_errors=True)
        start, branch = self.tip, self.branch
        script, rewrite, added = self.script()
        wait = f"touch {gate}; while test -e {gate}; do sleep 0.02; done; exit"
        self.issue.comment(f"the-loop do closes:no\n$ {script}\n$ {wait}")
        loop.poll(wait=False)
        eventually(gate.exists)
        self.person(self.random.choice(["nothing"] * 6 + PEOPLE))
        is_unpublished = self.branch not in self.repo.branches
        is_stopped, tip = self.random.random() < 0.15, self.tip
        if is_stopped:
            self.issue.comment("the-loop stop")
            loop.poll()
        gate.unlink()
        loop.poll()

        if is_unpublished and self.branch in self.repo.branches and start in self.commits(tip):
            tip = start  # the base has only moved on, so a new branch stays where the agent began
        expected = self.files(tip) | added
        if rewrite:
            kept = start if rewrite == "amend" else f"{start}~"
            dropped = {start} if rewrite == "amend" else self.commits(start, f"^{kept}")
            stands = dropped <= self.ours and branch == self.branch and branch in self.repo.branches
            if stands and start in self.commits(tip):
                expected = self.files(kept) | added | (self.files(tip) - self.files(start))
                expected -= self.files(start) - self.files(tip)
            else:
                expected = self.files(tip)
        assert self.files(self.tip) == (self.files(tip) if is_stopped else expected), script
        assert tip in self.commits(self.tip)
        assert not self.removed & self.commits(self.tip)
        self.ours |= self.commits(self.tip, f"^{tip}", "^main")
        assert self.work <= self.kept()

    def kept(self):
        checkout = self.loop.checkout(self.issue)
        stashes = subprocess.getoutput(f"git -C {checkout} stash list --format=%H").split()
        objects = git.run(checkout, "log", "--all", *stashes, "-m", "--name-only", "--format=")
        return {*objects.split(), *os.listdir(checkout)}


@pytest.mark.parametrize("seed", range(60 if LONG else 4))
def test_the_pushed_files_are_the_model_s_and_no_removed_commit_returns_and_no_work_is_lost(
    loop, repo, issue, seed
):
    world = World(loop, repo, issue, seed)
    for _ in range(12 if LONG else 7):
        world.turn()
