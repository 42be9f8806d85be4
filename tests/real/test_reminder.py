"""Each real agent, in the default sandbox, is reminded of its unpublished work and puts it right."""

import pytest

from tests.real.model import Model, Run, Say
from tests.support.loop import replies

BRANCH = "the-loop/issue-1"
WORK = "git switch -c mine; touch fix; git add fix; git commit -m Fix; touch forgotten debris"
MEND = f"git switch {BRANCH}; git merge mine; git add forgotten; git commit -m More; rm debris"


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_the_agent_is_reminded_in_its_own_conversation_and_then_all_is_published(loop, repo, issue, kind):
    with Model([Run(WORK), Say("Fixed."), Run(MEND), Say("Committed the rest."), Say("Yes.")]) as model:
        loop.configure(agent=model.agent(kind), sandbox={"enabled": True})
        loop.env |= model.login(kind, loop.home)
        issue.comment("the-loop do")
        loop.poll()
        task, reminder = model.requests[-1].prompts
        issue.comment("Is that all?")
        loop.poll()

    assert "Greet the user" in task
    assert reminder.startswith("## Before this turn ends")
    assert f"`{BRANCH}`" in reminder
    assert "- Not committed: `debris`, `forgotten`\n- Commits on another branch: `mine`\n" in reminder
    assert replies(issue) == ["Fixed.\n\nCommitted the rest.", "Yes."]
    assert repo.git("diff", "--name-only", "main", BRANCH).split() == ["fix", "forgotten"]
