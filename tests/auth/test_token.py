"""Where the token comes from."""

import subprocess
import sys

import pytest
from the_loop.auth import token
from the_loop.auth.token import find_token
from the_loop.base.errors import InputError
from the_loop.config.load import config_from

from tests.support.world import config_for


@pytest.fixture(autouse=True)
def no_token(tmp_path, monkeypatch):
    monkeypatch.delenv("GH_TOKEN", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    token._from_gh.cache_clear()
    yield
    token._from_gh.cache_clear()


def install_gh(folder, script='echo "for-$4"'):
    (folder / "gh").write_text(f'#!/bin/sh\necho "$@" >> "{folder}/calls"\n{script}\n')
    (folder / "gh").chmod(0o755)


def test_the_variable_comes_before_the_file_and_the_file_before_gh(tmp_path, monkeypatch):
    install_gh(tmp_path)
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbffrom-file\r\n\r\n")
    config = config_for(tmp_path, token_env="MINE", token_file=str(tmp_path / "token"))
    monkeypatch.setenv("MINE", "")
    assert find_token(config) == "from-file"
    monkeypatch.setenv("MINE", "from-variable\n")
    assert find_token(config) == "from-variable"
    assert not (tmp_path / "calls").exists()


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("https://api.github.com", "github.com"),
        ("https://api.octo.ghe.com", "octo.ghe.com"),
        ("https://api.example.org/api/v3", "api.example.org"),
    ],
)
def test_gh_is_asked_once_and_for_the_configured_host(tmp_path, url, host):
    install_gh(tmp_path)
    assert [find_token(config_for(tmp_path, api_url=url)) for _ in range(2)] == [f"for-{host}"] * 2
    assert (tmp_path / "calls").read_text() == f"auth token --hostname {host}\n"


def test_without_a_token_the_error_says_how_to_get_one_and_a_later_login_is_noticed(tmp_path):
    for _ in ("gh is missing", "gh is logged out"):
        with pytest.raises(InputError, match=r"set GH_TOKEN.*gh auth login"):
            find_token(config_for(tmp_path))
        install_gh(tmp_path, "exit 1")
    install_gh(tmp_path)
    assert find_token(config_for(tmp_path)) == "for-github.com"


@pytest.mark.parametrize(
    "content", [None, b"\n", b"secret\nmore", b"token: secret", "secret".encode("utf-16")]
)
def test_a_bad_token_file_is_named_and_not_quoted(tmp_path, content):
    if content:
        (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=r"/file \(forge.tokenFile\)") as caught:
        find_token(config_for(tmp_path, token_file=str(tmp_path / "file")))
    assert "secret" not in str(caught.value)


def test_requests_is_not_imported_until_a_forge_is_needed():
    code = "import sys, the_loop.forge.connect; print('requests' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def gitea_config(folder, **forge):
    data = {
        "repositories": ["octo/repo"],
        "routing": {"authorizedUsers": []},
        "forge": {"kind": "gitea", **forge},
    }
    return config_from(data, folder / "cli-config.yaml")


def test_gitea_is_never_given_githubs_token(tmp_path, monkeypatch):
    install_gh(tmp_path)
    monkeypatch.setenv("GH_TOKEN", "for-github")
    monkeypatch.delenv("GITEA_TOKEN", raising=False)
    config = gitea_config(tmp_path, apiUrl="https://git.example.org/", tokenEnv=None)
    assert config.forge.api_url == "https://git.example.org/api/v1"
    with pytest.raises(InputError, match=r"set GITEA_TOKEN.*git.example.org/user/settings/applications"):
        find_token(config)
    assert not (tmp_path / "calls").exists()
    monkeypatch.setenv("GITEA_TOKEN", "for-gitea")
    assert find_token(config) == "for-gitea"


@pytest.mark.parametrize(
    ("forge", "advice"),
    [
        ({}, "must name your server"),
        ({"apiUrl": None}, "must name your server"),
        ({"apiUrl": "https://API.github.com/"}, "must name your server"),
        ({"kind": None, "apiUrl": "https://git.example.org/api/v1/"}, "Add `kind: gitea`"),
    ],
)
def test_a_kind_with_the_other_forges_address_is_an_error(tmp_path, forge, advice):
    with pytest.raises(InputError, match=rf"forge.apiUrl.*{advice}"):
        gitea_config(tmp_path, **forge)
