"""Answers of a real Gitea that could be taken for a verdict."""

from the_loop.forge import http
from the_loop.forge.gitea import lists, timeline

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


def test_a_thread_that_is_too_large_for_one_answer_is_read_in_pages(scene, monkeypatch):  # noqa: F811
    world, issue, forge = scene.world, scene.issue, scene.world.connect()
    for state in ("closed", "open"):
        world.call("alice", "PATCH", f"/issues/{issue.number}", state=state)
    for number in range(8):
        world.comment(issue, f"{number} {'word ' * 6000}", "mallory")
    posted, thread = forge.post(issue, "<!-- mine -->\nText."), forge.comments(issue)
    monkeypatch.setattr(http, "LARGEST_BODY", 100_000)
    for module in (timeline, lists):
        monkeypatch.setattr(module, "PAGE", 2)
    scan = forge.scan(world.repo, {}, lambda comment: comment.author != "mallory")
    assert scan.items[0].closed_at
    assert [each.body for each in scan.comments] == [""] * 8 + [thread[-1].body]
    assert forge.comments(issue) == thread
    assert forge.find_post(issue, "<!-- mine -->") == posted
