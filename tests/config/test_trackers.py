"""The `trackers` section: whose tickets they are, where their code is, and that their tokens stay secret."""

import pytest
from the_loop.agents.known_secrets import redactor
from the_loop.base.errors import InputError
from the_loop.config.load import config_from
from the_loop.config.policy import policy_of
from the_loop.config.typed_refs import parse_ref
from the_loop.model.refs import Ref, RepoRef

BOARD = {
    "apiUrl": "https://board.example",
    "tokenEnv": "BOARD",
    "authorizedUsers": ["U1"],
    "projects": {"proj": "Octo/Repo"},
}


def load(folder, trackers, **more):
    data = {"repositories": ["octo/repo"], "routing": {"authorizedUsers": ["alice"]}, "trackers": trackers}
    return config_from(data | more, folder / "cli-config.yaml")


def test_a_project_maps_to_its_repository(tmp_path):
    config = load(tmp_path, {"board": BOARD})
    ref = parse_ref(config, "proj-1")
    assert (ref, config.repo_of(ref)) == ("board:PROJ-1", RepoRef("github", "octo/repo"))
    assert [config.thread_of(ref, key) for key in ("PROJ-1", 1)] == [ref, "github:octo/repo#1"]
    assert [config.owns(Ref(each)) for each in (ref, "board:ELSE-1", "other:PROJ-1")] == [True, False, False]


def test_people_are_authorized_on_one_system_only(tmp_path):
    policy = policy_of(load(tmp_path, {"board": BOARD}))
    assert list(filter(policy.admits, ["alice", "board:alice", "u1", "board:U1"])) == ["alice", "board:U1"]


def test_its_token_is_redacted(tmp_path):
    (tmp_path / "token").write_text("plain-words-only\n")
    config = load(tmp_path, {"board": BOARD | {"tokenFile": "token"}}, forge={"tokenFile": "none"})
    assert "plain-words-only" not in redactor(config).redact("It is plain-words-only.")


@pytest.mark.parametrize(
    ("trackers", "more", "said"),
    [
        ({"Board": BOARD}, {}, "is not a kind of tracker"),
        ({"github": BOARD}, {}, "is not a kind of tracker"),
        ({"board": BOARD, "other": BOARD}, {}, "trackers.other.projects.* each key once"),
        ({"board": BOARD | {"projects": {"A-B": "octo/repo"}}}, {}, "holds 'A-B'"),
        ({"board": BOARD | {"projects": {"A": "octo/else"}}}, {}, "must be one of `repositories`"),
        ({"board": BOARD | {"apiUrl": "http://board.example"}}, {}, "trackers.board.apiUrl.* unencrypted"),
        ({"board": BOARD}, {"agent": {"env": ["BOARD"]}}, "no agent may have the token"),
    ],
)
def test_a_bad_tracker_is_refused(tmp_path, trackers, more, said):
    with pytest.raises(InputError, match=said):
        load(tmp_path, trackers, **more)
