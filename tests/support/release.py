"""A release's own commands, from this repository's history."""

import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.loop import ROOT

RELEASES = {"0.1.0": "c3a5e2f"}


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    commit, folder = RELEASES[request.param], tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this clone lacks commit {commit}: run `git fetch --unshallow`")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    venv.create(folder / ".venv", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder / ".venv"}))
    (packages / "release.pth").write_text(f"{folder}/lib\n{sysconfig.get_path('purelib')}\n")
    return folder


@pytest.fixture
def old(release, loop):
    """Runs a shell line with the release's commands, on the same config and state as `loop`."""

    def run(line):
        env = loop.env | {"PATH": f"{release}/bin:{loop.env['PATH']}"}
        return subprocess.run(line, shell=True, env=env, cwd=loop.home, capture_output=True)

    return run
