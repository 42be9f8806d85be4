"""No secret leaves in a post, a transcript or a push; and what is no secret holds nothing up."""

import json

import pytest

from tests.support.loop import AGENT, replies

BRANCH = "the-loop/issue-1"
VALUE = "7c1f09be-of-no-known-shape"
KEY = "ghp_" + "a1" * 18
COMMIT = "git add -A; git commit -qm"


def transcripts(loop):
    return "".join(path.read_text() for path in (loop.root / "logs/turns").rglob("*") if path.is_file())


def give_by_agent_env(loop):
    loop.env["MY_AGENT_THING"] = VALUE
    loop.configure(agent={"env": ["MY_AGENT_THING"]})


def give_to_another_agent(loop):
    loop.env["MY_AGENT_THING"] = VALUE
    loop.configure(
        agent={"others": {"critic": {"kind": "command", "command": AGENT, "env": ["MY_AGENT_THING"]}}}
    )


def give_by_claudes_settings(loop):
    (loop.home / ".claude").mkdir()
    env = {"ANTHROPIC_CUSTOM_HEADERS": f"X-Gateway: {VALUE}", "ANTHROPIC_MODEL": "a-model-by-name"}
    (loop.home / ".claude/settings.json").write_text(json.dumps({"env": env}))
    loop.configure(agent={"others": {"critic": {"kind": "claude"}}})


def give_as_a_clouds_login(loop):
    loop.env |= {
        "CLAUDE_CODE_USE_BEDROCK": "1",
        "AWS_BEARER_TOKEN_BEDROCK": VALUE,
        "AWS_REGION": "eu-central-1",
    }
    loop.configure(agent={"others": {"critic": {"kind": "claude"}}})


@pytest.mark.parametrize(
    "give", [give_by_agent_env, give_to_another_agent, give_by_claudes_settings, give_as_a_clouds_login]
)
def test_what_any_agent_is_given_is_in_no_post_transcript_or_push(loop, repo, issue, give):
    give(loop)
    (loop.folder / "value").write_text(f"{VALUE} eu-central-1 a-model-by-name")
    issue.comment(f"the-loop do\n$ mkdir app; tee app/settings < {loop.folder}/value; {COMMIT} Settings")
    loop.poll()
    assert replies(issue)[0] == "[redacted] eu-central-1 a-model-by-name"
    assert transcripts(loop) == "[redacted] eu-central-1 a-model-by-name\n"
    assert "holds a secret" in replies(issue)[1] and "app/settings" in replies(issue)[1]
    assert repo.git("branch", "--list", BRANCH) == ""


@pytest.mark.parametrize(
    ("leak", "place"),
    [
        (f"echo $k > f; {COMMIT} Oops; git rm -q f; {COMMIT} Gone", "f"),
        (f"mkdir d; touch d/$k; {COMMIT} Oops", "the name of a file in d/"),
        ("git commit -q --allow-empty -m $k", "the message or author of commit"),
        (f"{{ head -c 1048570 /dev/zero; echo $k; }} > big; {COMMIT} Oops", "big"),
    ],
)
def test_a_keys_shape_is_found_anywhere_in_the_commits_and_its_place_is_named(loop, repo, issue, leak, place):
    issue.comment(f"the-loop do\n$ k={KEY}; {leak}; echo Done.")
    loop.poll()
    assert "holds a secret" in replies(issue)[-1] and f"`{place}" in replies(issue)[-1]
    assert repo.git("branch", "--list", BRANCH) == ""


def test_a_key_that_the_base_holds_is_no_secret_but_another_beside_it_is(loop, repo, issue):
    repo.commit("main", {"fixture": f"{KEY}\n"})
    issue.comment(f"the-loop do\n$ echo more >> fixture; cp fixture copy; {COMMIT} Edit; echo Done.")
    loop.poll()
    pushed = repo.branches[BRANCH]
    issue.comment(f"$ echo {KEY[:-1]}2 >> fixture; {COMMIT} Another; echo Done.")
    loop.poll()
    assert "holds a secret" in replies(issue)[-1]
    assert repo.branches[BRANCH] == pushed


def test_once_the_history_is_free_of_the_secret_the_work_is_pushed(loop, repo, issue):
    issue.comment(f"the-loop do\n$ echo {KEY} > key; touch work; {COMMIT} Work; echo Done.")
    loop.poll()
    issue.comment("$ git rm -q key; git commit -q --amend --no-edit; echo Done.")
    loop.poll()
    assert repo.git("diff", "--name-only", "main", BRANCH) == "work"
