"""The pull request's draft state, text, author and rules on a real Gitea."""

from base64 import b64encode
from contextlib import closing

import pytest

from tests.e2e.test_description import BREAK, COMMIT, MEND, described
from tests.e2e.test_doctor_branches import BASE, HARNESS, OWN, findings
from tests.real.gitea import BOT, Gitea
from tests.real.test_gitea import Scene
from tests.support.loop import eventually


@pytest.fixture
def scene(tmp_path):
    with Gitea() as hub, closing((scene := Scene(hub, tmp_path)).loop):
        scene.use_the_plain_agent()
        old = scene.world.call("alice", "GET", f"/contents/{HARNESS}")["sha"]
        checks = b64encode(b"checks: ['test ! -e broken']").decode()
        scene.world.call("alice", "PUT", f"/contents/{HARNESS}", sha=old, content=checks)
        yield scene


def test_a_draft_becomes_ready_with_a_person_s_edits_kept_and_its_commits_are_the_account_s(scene):
    world = scene.world

    def pull():
        return world.call("alice", "GET", "/pulls/2")

    scene.say(f"the-loop do closes:no\n{BREAK}\n{described('WIP: First title', 'First text.')}")
    assert (pull()["title"], pull()["draft"]) == ("WIP: First title", True)
    scene.say(described("Second title", "Second text."))
    assert (pull()["title"], pull()["draft"]) == ("WIP: Second title", True)
    world.edit(scene.pull, "alice", title="WIP: Mine", body=pull()["body"].replace("Second", "My"))
    scene.say(f"{MEND}\n{described('Third title', 'Third text.')}")
    assert (pull()["title"], pull()["draft"]) == ("Mine", False)
    assert pull()["body"].startswith("My text.\n\nRefs #1\n\n") and "checks pass" in pull()["body"]

    commit = world.call("alice", "GET", "/branches/the-loop/issue-1")["commit"]
    assert (commit["author"]["username"], commit["author"]["email"]) == (BOT, f"{BOT}@noreply.localhost")
    world.await_push(scene.pull)
    world.merge(scene.pull)
    eventually(lambda: scene.loop.poll() and "**Merged.**" in str(world.thread(scene.issue)))
    assert world.call("alice", "GET", "/issues/1")["state"] == "open"


def test_gitea_closes_the_issue_from_any_base(scene):
    scene.world.commit("release", {"old": "1"})
    scene.say(f"the-loop do base:release\n{COMMIT}")
    scene.world.merge(scene.pull)
    eventually(lambda: scene.loop.poll() and "**Done.**" in str(scene.world.thread(scene.issue)))


def test_doctor_reads_the_protection_rules_with_an_admin_s_token_and_says_so_without(scene):
    world = scene.world
    world.call("alice", "POST", "/branch_protections", rule_name="main", require_signed_commits=True)
    world.call("alice", "POST", "/branch_protections", rule_name="the-loop/*")
    assert "Gitea shows only to admins" in findings(scene.loop)[BASE]
    world.call("alice", "PUT", f"/collaborators/{BOT}", permission="admin")
    found = findings(scene.loop)
    assert found[BASE].startswith("failed: commits must be signed")
    assert found[OWN].startswith("failed: the token's account may not push")
