"""The agent can configure the checkout's git, so what that hands out may be anything."""

import os
import subprocess

import pytest
from the_loop.git.changed_files import changed_files, quick_version
from the_loop.git.checkout import Checkout, ForgeTips
from the_loop.git.mirror import GitError

from tests.support.workspaces import new_home, put, workspace


def git(*args):
    identity = "-c", "user.name=n", "-c", "user.email=n@example.com"
    return subprocess.check_output(["git", *identity, *args], text=True).strip()


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    new_home(tmp_path, monkeypatch)
    space = workspace()
    checkout = Checkout(space.config, space.ref)
    git("init", "-q", "--bare", checkout.mirror.path)
    return checkout


@pytest.fixture
def other(tmp_path):
    git("init", "-q", "-b", "main", other := tmp_path / "other")
    git("-C", other, "commit", "-q", "--allow-empty", "-m", "Private")
    return other


def test_a_bundle_that_only_names_another_repository_brings_nothing_in(checkout, other, tmp_path):
    file = put(tmp_path / "bundle", f"gitdir: {other}/.git\n")
    with pytest.raises(GitError):
        checkout.mirror.take_bundle(file, "refs/heads/main", "refs/heads/taken")
    assert checkout.mirror.shas() == {}
    git("-C", other, "bundle", "create", "-q", file, "main")
    checkout.mirror.take_bundle(file, "refs/heads/main", "refs/heads/taken")
    assert [*checkout.mirror.shas()] == ["refs/heads/taken"]


def test_a_new_checkout_finds_nothing_in_the_caches(checkout, other):
    """Its `setup` may get the whole network."""
    git("-C", other, "push", "-q", checkout.mirror.path, "main")
    git("-C", checkout.mirror.path, "symbolic-ref", "HEAD", "refs/heads/main")
    left = [put(checkout.space.scratch / name / "left") for name in ("tmp", "cache")]
    checkout.create("work", ForgeTips(git("-C", other, "rev-parse", "main"), None, None))
    assert checkout.exists and not any(file.exists() for file in left)


def test_a_huge_listing_is_refused_unread(checkout, monkeypatch):
    checkout.space.checkout.mkdir(parents=True)
    monkeypatch.setattr(checkout, "script", lambda *_, listing: os.truncate(put(listing), 600_000_000))
    with pytest.raises(GitError, match="500 MB"):
        checkout.script_listing("files")


def test_a_huge_file_is_not_read(tmp_path):
    os.truncate(file := put(tmp_path / "huge"), 101_000_000)
    assert changed_files(tmp_path, b"S huge\0")[0].version == quick_version(file)


@pytest.mark.parametrize("entry", ["S {}/secret", "? {}/secret", "? ../secret"])
def test_a_listed_path_outside_the_checkout_is_dropped(tmp_path, entry):
    put(tmp_path / "secret")
    put(tmp_path / "checkout/a")
    listing = f"{entry.format(tmp_path)}\0? a\0".encode()
    assert [file.path for file in changed_files(tmp_path / "checkout", listing)] == ["a"]
