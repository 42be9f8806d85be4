"""The main job, with each real agent in its sandbox, launched as cron would."""

import pytest

from tests.real.model import Hang, Model, Run, Say
from tests.support.loop import eventually, replies, status

TEST = "from greet import greet\nassert greet() == 'Hello'\nprint('the test passed')\n"


def script(conversation):
    if "Take your time" in conversation.prompt:
        return Hang()
    if "Which file" in conversation.prompt:
        return Say(f"greet.py, as I said {len(conversation.prompts) - 1} turn ago.")
    return conversation.play(
        Run("printf 'def greet():\\n    return \"Hello\"\\n' > greet.py"),
        Run("python3 -B test_greet.py && git add -A && git commit -qm 'Add greet'"),
        Say("I added greet().\n<pull-request>\nAdd greet\n\nIt says hello.\n</pull-request>"),
    )


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_from_start_to_closure(loop, hub, repo, issue, kind):
    repo.commit("main", {"test_greet.py": TEST, "CLAUDE.md": "Always be polite."})
    with Model(script) as model:
        loop.configure(agent=model.agent(kind), sandbox={"enabled": True}, graph={"enabled": False})
        loop.env |= model.login(kind, loop.home)

        issue.comment("the-loop start")
        loop.poll()
        (pull,) = repo.pulls
        assert (pull.title, replies(issue)) == ("Add greet", ["I added greet()."])
        assert repo.git("diff", "--name-only", "main", pull.branch).split() == ["greet.py"]
        assert "the test passed" in model.results[1]
        assert "Print a greeting." in model.prompts[0] and "Always be polite." in model.requests[0].text

        pull.comment("Which file was that?")
        loop.poll()
        assert replies(pull) == ["greet.py, as I said 1 turn ago."]
        assert "4,400 tokens" in status(issue)

        issue.comment("Take your time.")
        loop.poll(wait=False)
        assert model.hanging.wait(60)
        issue.comment("the-loop stop")
        loop.poll()
        assert loop.log("turn.ended")[-1]["reason"] == "stopped"
        eventually(lambda: not loop.processes())

        issue.close()
        loop.poll()
        assert loop.record(issue)["ended"]["reason"] == "closed" and not loop.checkout(issue).exists()
        assert len(repo.pulls) == 1 and not any(hub.token in request.text for request in model.requests)
