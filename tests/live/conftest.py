"""`make test-live REPO=owner/name` sets the variables. Without them nothing here is collected."""

import os
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from the_loop.auth.token import find_token
from the_loop.base.errors import LoopError
from the_loop.config.settings import ForgeSettings

from tests.live.world import LiveWorld
from tests.support.world import config_for

collect_ignore_glob = [] if os.environ.get("THE_LOOP_LIVE_REPO") else ["test_*.py"]


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    repo, kind, url = (os.environ.get(f"THE_LOOP_LIVE_{name}", "") for name in ("REPO", "FORGE", "API_URL"))
    kind, url, folder = kind or "github", url.rstrip("/"), tmp_path_factory.mktemp("site")
    if kind not in ("github", "gitea") or (kind == "gitea" and not url):
        pytest.exit("FORGE is github or gitea; gitea needs API_URL=https://HOST/api/v1", 2)
    url, variable = url or ForgeSettings().api_url, "GITEA_TOKEN" if kind == "gitea" else "GH_TOKEN"
    pause = 0 if urlsplit(url).hostname == "127.0.0.1" else 1  # GitHub asks for a second between writes
    try:
        token = find_token(config_for(folder, kind=kind, api_url=url, token_env=variable))
        site = SimpleNamespace(
            repo=repo.lower(), kind=kind, url=url, token=token, variable=variable, pause=pause
        )
        world = LiveWorld(site, folder)
        is_scratch = world.branches() == ["main"] and not world.open_items()
    except (LoopError, OSError, AssertionError) as error:
        pytest.exit(f"cannot use {repo}: {error}", 2)
    if not is_scratch:
        pytest.exit(
            f"{repo} must have one branch, `main`, and no open issue or pull request. Nothing was written.", 2
        )
    return site


@pytest.fixture
def world(site, tmp_path):
    yield (world := LiveWorld(site, tmp_path))
    world.tidy()


@pytest.fixture
def forge(world):
    return world.connect()
