"""The main job on a live forge, with a scripted agent in the default sandbox."""

import os
import time
from contextlib import closing

from the_loop.sandbox.policy.environment import CERTIFICATES, PROXIES

from tests.support.loop import AGENT, LABEL, Loop, eventually

LONGEST_LAG = 600  # seconds for which a forge's lists may lack a comment


def work(name):
    return f"$ echo hello > {name} && git add {name} && git commit -qm 'Add {name}' && echo Added {name}."


def test_a_comment_becomes_a_pull_request_that_takes_a_follow_up(site, world, forge, tmp_path):
    settings = {
        "repositories": [site.repo],
        "routing": {"authorizedUsers": [forge.whoami()]},
        "forge": {"kind": site.kind, "tokenEnv": "GH_TOKEN"},
        "agent": {"command": AGENT},
        "sandbox": {"enabled": True},
    }

    def replies(ref):
        bodies = (comment.body for comment in forge.comments(ref))
        return [body.splitlines()[1] for body in bodies if body.startswith("<!-- the-loop:reply")]

    def poll_until(condition):
        def attempt():
            time.sleep(5 * site.pause)
            return loop.poll() and condition()

        return eventually(attempt, LONGEST_LAG)

    def ended():
        (record,) = loop.json("sessions", "show", issue, schema="clocked-record")
        return record.get("ended")

    with closing(Loop(tmp_path / "loop", site, **settings)) as loop:
        loop.env |= {
            name: os.environ[name] for name in ("PATH", *CERTIFICATES, *PROXIES) if name in os.environ
        }
        issue = world.issue("Greet the user", "Print a greeting.", labels=[LABEL])
        start = world.comment(issue, f"the-loop do\n{work('first.txt')}")
        poll_until(lambda: replies(issue))
        branch = f"the-loop/issue-{issue.number}"
        pull = world.ref(forge.find_pull(site.repo, branch).number)
        assert f"Closes #{issue.number}" in forge.pull_text(pull).body
        assert world.reactions(start) == ["eyes"]

        world.comment(pull, work("second.txt"))
        poll_until(lambda: replies(pull))
        world.fetch(branch)
        assert world.git("ls-files", "first.txt", "second.txt").split() == ["first.txt", "second.txt"]

        world.close(issue)
        assert poll_until(ended)["reason"] == "closed"
        assert (replies(issue), replies(pull)) == (["Added first.txt."], ["Added second.txt."])
