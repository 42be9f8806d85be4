"""Installed outside the checkout, `the-loop` does the same job."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.loop import AGENT, ROOT, replies


def run(*argv, **options):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_carries_a_comment_to_a_pull_request(loop, repo, issue, tmp_path, source):
    tree, venv = tmp_path / "tree", tmp_path / "venv"
    for name in ("lib", "schemas", "hooks"):
        shutil.copytree(ROOT / name, tree / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tree)
    run(
        "sh",
        "-ec",
        "git init -q; git add .; git -c user.name=t -c user.email=t@localhost commit -qm t",
        cwd=tree,
    )

    # The dependencies and the build backend are borrowed from our environment, so no network is needed.
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    site = Path(sysconfig.get_path("purelib", vars={"base": venv}))
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip = [venv / "bin/python", "-m", "pip", "--quiet", "--disable-pip-version-check"]
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    package = f"git+{tree.as_uri()}"
    if source == "wheel":
        run(*pip, "wheel", *offline, "--wheel-dir", tmp_path / "dist", tree)
        (package,) = (tmp_path / "dist").iterdir()
    run(*pip, "install", "--ignore-installed", *offline, package)
    shutil.rmtree(tree)

    loop.configure(sandbox={"enabled": True}, agent={"command": AGENT})
    issue.comment("the-loop do\n$ touch new; echo Added.")
    repo.open_issue("Phased", labels=issue.labels).comment("the-loop start")
    run(venv / "bin/the-loop", "poll-once", "--wait", env=loop.env, cwd="/")
    assert (
        replies(issue) == ["Added."] and len(repo.pulls) == 1 and "Which phases" in replies(repo.issues[2])[0]
    )
    where = run(
        venv / "bin/python", "-I", "-c", "from the_loop.base.package_data import *; print(shipped('hooks'))"
    )
    assert Path(where.strip()) == site.resolve() / "the_loop/hooks"
    assert (site / "the_loop/schemas/record.schema.json").exists() and (
        site / "the_loop/hooks/stop.py"
    ).exists()
