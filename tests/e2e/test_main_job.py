"""A comment goes in, a pull request comes out."""

import pytest

from tests.support.loop import AGENT, replies, status

pytestmark = pytest.mark.through_bin

WORK = """the-loop do
$ echo hello > greeting.txt && git add . && git commit -qm 'Add a greeting'
$ printf 'I added it.\\n<pull-request>\\nGreet the user\\n\\nAdds greeting.txt.\\n</pull-request>\\n'
"""


@pytest.mark.parametrize("sandboxed", [False, True])
def test_a_comment_becomes_one_pull_request_and_one_reply(loop, repo, issue, sandboxed):
    loop.configure(sandbox={"enabled": sandboxed}, agent={"command": AGENT})
    start = issue.comment(WORK)
    loop.poll()
    loop.quiesce()

    (pull,) = repo.pulls
    assert (pull.title, pull.branch, pull.base) == ("Greet the user", "the-loop/issue-1", "main")
    assert pull.body == "Adds greeting.txt.\n\nCloses #1"
    assert repo.git("show", "the-loop/issue-1:greeting.txt").strip() == "hello"
    assert replies(issue) == ["I added it."]
    assert start.reactions == ["eyes"]
    assert "Waiting for review" in status(issue) and "#2" in status(issue)
    record = loop.record(issue)
    assert record["poll"] == {
        "pending": [],
        "seenComments": [start.node_id],
        "commentAttempts": {},
        "gaveUp": {},
    }
    url = record["url"].replace("issues/1", "pull/2")
    (link,) = record["pullRequests"]
    del link["described"]
    assert link == {"number": 2, "url": url, "state": "open", "base": "main", "branch": "the-loop/issue-1"}
