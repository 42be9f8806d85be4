"""GitHub's own example payloads, through a running `serve`."""

import json
from urllib.parse import urlencode

from tests.support.loop import ROOT
from tests.web.serving import serving

EXAMPLES = ROOT / ".tools/node_modules/@octokit/webhooks-examples/api.github.com/index.json"
ABOUT_ITEMS = {
    "issues",
    "issue_comment",
    "pull_request",
    "pull_request_review",
    "pull_request_review_comment",
}


def test_every_example_is_accepted_when_signed_and_refused_unsigned_or_oversized(make_loop, hub):
    hub.add_repo("Codertocat/Hello-World")
    loop, named = make_loop(repositories=["Codertocat/Hello-World"]), set()
    examples = [
        (kind["name"], each) for kind in json.loads(EXAMPLES.read_text()) for each in kind["examples"]
    ]
    assert len(examples) > 300
    with serving(loop, "--webhook") as server:
        for name, example in examples:
            body = json.dumps(example).encode()
            ref = server.hook(body)["ref"]
            assert server.hook(urlencode({"payload": body}).encode())["ref"] == ref
            server.hook(body, 403, secret=None)
            if name in ABOUT_ITEMS and example["repository"]["full_name"] == "Codertocat/Hello-World":
                number = (example.get("issue") or example["pull_request"])["number"]
                assert ref == f"github:codertocat/hello-world#{number}"
            named |= {name} if ref else set()
        server.hook(body.ljust(25 * 2**20))
        server.hook(body.ljust(25 * 2**20 + 1), 413)
    assert named >= ABOUT_ITEMS | {"check_run", "check_suite"}
