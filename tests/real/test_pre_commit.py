"""The published hooks, run by the real pre-commit."""

import shutil
import subprocess
import sys

import yaml

from tests.e2e.tracked import git
from tests.support.loop import ROOT


def test_pre_commit_fails_on_each_fault_and_passes_once_it_is_mended(loop):
    source, work = loop.folder / "source", loop.folder / "work"
    for folder in (source, work):
        git(loop.folder, "init", folder)
    manifest = shutil.copy(ROOT / ".pre-commit-hooks.yaml", source)
    git(source, "add", ".")
    git(source, "commit", "-m", "Hooks")
    # Installing needs a package index, so the commands are taken from PATH.
    hooks = [{"id": f"the-loop-{name}", "language": "system"} for name in ("check-ignore", "validate-state")]
    config = {"repos": [{"repo": str(source), "rev": git(source, "rev-parse", "HEAD"), "hooks": hooks}]}
    (work / ".pre-commit-config.yaml").write_text(yaml.safe_dump(config))

    def pre_commit(*argv):
        git(work, "add", ".")
        env = {"PATH": f"{ROOT / 'bin'}:/usr/bin:/bin", "HOME": str(loop.home)}
        argv = [sys.executable, "-m", "pre_commit", *argv]
        return subprocess.run(argv, cwd=work, env=env, capture_output=True, text=True)

    assert pre_commit("validate-manifest", manifest).returncode == 0
    (record := work / ".the-loop/portable/github-octo-repo-1.json").parent.mkdir(parents=True)
    record.write_text("<<<<<<< HEAD\n")
    failed = pre_commit("run")
    assert failed.returncode == 1 and "not-ignored" in failed.stdout and "merge-conflict" in failed.stdout
    record.write_text('{"ref": "github:octo/repo#1"}')
    (work / ".gitignore").write_text(loop.run("check-ignore", "--root", work / ".the-loop", "--print").stdout)
    passed = pre_commit("run")
    assert passed.returncode == 0 and passed.stdout.count("Passed") == 2
