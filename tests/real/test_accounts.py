"""What an item does when the agent's account, budget or sandbox gives out. Run under tests/real/isolated."""

import json
import os
import re
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from tests.real.model import Fail, Model, Run, Say
from tests.support.loop import replies, status


@pytest.fixture
def use(loop):
    with Model([Say("Done.")]) as model:

        def use(kind, *script):
            model.script = list(script)
            loop.env |= {"PATH": os.environ["PATH"], **model.login(kind, loop.home)}
            loop.configure(agent=model.agent(kind), sandbox={"enabled": True})
            return model

        yield use


def test_an_accounts_problem_spends_no_attempt_and_status_names_its_remedy(loop, issue, use):
    error = {"type": "invalid_request_error", "message": "You have reached your specified API usage limits."}
    model = use("claude", Fail(400, error))
    loop.configure(polling={"maxRetries": 1})
    issue.comment("the-loop do")
    loop.poll(code=None)
    assert "raise its limit" in loop.run("status", "--json", code=None).stdout
    model.script = [Say("Paid up.")]
    loop.poll(code=None)
    assert replies(issue)[-1].startswith("Paid up.")


def test_a_limit_that_lifts_in_years_is_tried_again_within_the_hour(loop, issue, use):
    use("codex", Fail(429, {"type": "usage_limit_reached", "resets_at": 2**31 - 1, "message": "Limit"}))
    issue.comment("the-loop do")
    loop.poll(code=None)
    wake = json.loads((loop.root / f"local/wake/{loop.slug(issue)}.json").read_text())
    wait = datetime.fromisoformat(wake["notBefore"]) - datetime.now(UTC)
    assert timedelta(minutes=30) < wait <= timedelta(hours=1)


def test_codex_pauses_at_the_token_budget_and_the_advice_goes_on(loop, issue, use):
    model = use("codex", Run("sleep 0.2"))
    loop.configure(agent={"budgetTokens": 3000})
    issue.comment("the-loop do")
    loop.poll()
    assert "of 3,000 tokens" in status(issue)
    model.script = [Run("true"), Say("Finished.")]
    issue.comment(" ".join(re.findall(r"`(the-loop resume|budget:\d+)`", replies(issue)[-1])))
    loop.poll()
    assert replies(issue)[-1].startswith("Finished.")


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_while_the_sandbox_is_broken_the_input_waits_and_nothing_is_paid(loop, issue, use, kind):
    model = use(kind, Run("true"), Say("It works."))
    (bwrap := loop.home / "broken/bwrap").parent.mkdir()
    refuses_agents = f'case "$*" in */agents/{kind}*) echo no namespaces >&2; exit 1;; esac'
    bwrap.write_text(f'#!/bin/sh\n{refuses_agents}\nexec {shutil.which("bwrap")} "$@"')
    bwrap.chmod(0o755)
    loop.env["PATH"] = f"{bwrap.parent}:{loop.env['PATH']}"
    issue.comment("the-loop do")
    loop.poll(code=None)
    assert (model.requests, replies(issue)) == ([], [])
    bwrap.unlink()
    loop.poll(code=None)
    assert replies(issue)[-1].startswith("It works.")


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_a_conversation_that_a_release_began_is_replaced_with_the_thread(old, loop, issue, use, kind):
    """0.1.0 kept conversations in the operator's home."""
    model = use(kind, Say("Noted."))
    issue.comment("the-loop do\nThe colour is teal.")
    assert old("poll-once --wait").returncode == 0
    assert replies(issue) == ["Noted."]
    issue.comment("Which colour?")
    loop.poll()
    (prompt,) = model.requests[-1].prompts
    assert "The colour is teal." in prompt and "Which colour?" in prompt
    assert replies(issue) == ["Noted.", "Noted."]
