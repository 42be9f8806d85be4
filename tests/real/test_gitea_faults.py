"""Answers of a real Gitea that could be taken for a verdict."""

from tests.real.test_gitea import scene  # noqa: F401

COMMIT = "$ date +%N > a.txt; git add a.txt; git commit -qm Add; echo {}"


def test_a_deleted_pull_request_leaves_its_issue_running_and_the_next_push_opens_another(scene):  # noqa: F811
    scene.use_the_plain_agent()
    scene.say("the-loop do\n" + COMMIT.format("One."))
    scene.world.call("alice", "DELETE", f"/issues/{scene.pull.number}")
    scene.say(COMMIT.format("Two."))
    record = scene.loop.record(scene.issue)
    assert "ended" not in record
    assert [link["state"] for link in record["pullRequests"]] == ["closed", "open"]
    assert any(reply.startswith("Two.") for reply in scene.replies(scene.issue))
