"""The lines here are what Codex 0.177 prints, less the keys that we do not read."""

import json
from datetime import date, datetime, time

import pytest
from the_loop.agents.codex import CodexAgent, CodexListener
from the_loop.agents.protocol import Request
from the_loop.base.errors import LoopError
from the_loop.config.settings import AgentSpec
from the_loop.model.ending import Ending
from the_loop.model.usage import Usage

STARTED = {"type": "thread.started", "thread_id": "t1"}
COMPLETED = {"type": "turn.completed", "usage": {"input_tokens": 3000, "output_tokens": 300}}


def said(text):
    return {"type": "item.completed", "item": {"type": "agent_message", "text": text}}


def failed(text):
    return {"type": "turn.failed", "error": {"message": text}}


@pytest.fixture
def heard():
    def heard(*events, **request):
        listener = CodexListener(Request("", **request))
        for event in (STARTED, *events):
            listener.read_line(json.dumps(event))
        return listener

    return heard


def test_a_conversation_is_told_only_once_the_model_has_answered(heard):
    assert heard({"type": "turn.started"}).conversation is None
    assert heard(said("Hi")).conversation == "t1"


def test_the_answer_is_the_last_message_and_this_runs_tokens(heard):
    retry = {"type": "error", "message": "Reconnecting... 1/5 (stream disconnected)"}
    answer = heard(said("Looking."), retry, said("Done."), COMPLETED, spent=Usage(2000, 200)).answer(0, "")
    assert (answer.ending, answer.text, answer.usage) == (Ending.ANSWERED, "Done.", Usage(1000, 100, 0, 1100))


@pytest.mark.parametrize("events", [[said("Done.")], [said("Done."), failed("Bad request")]])
def test_exit_0_without_a_completed_turn_is_a_failure(heard, events):
    assert heard(*events).answer(0, "").ending == Ending.FAILED


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        (
            "unexpected status 401 Unauthorized: expired, url: https://example.com/v1/responses",
            "Log the agent",
        ),
        ("exceeded retry limit, last status: 429 Too Many Requests", "by itself"),
        ("Selected model is at capacity. Please try a different model.", "by itself"),
        ("Quota exceeded. Check your plan and billing details.", "Add credit"),
        ("unexpected status 402 Payment Required", "Add credit"),
        ("To use Codex with your ChatGPT plan, upgrade to Plus", "plan, or give"),
        ("Missing environment variable: `GATEWAY_KEY`.", "Set that variable"),
        ("Connection failed: error sending request", "Check the network"),
    ],
)
def test_trouble_with_the_account_or_the_service_is_unavailable_and_names_its_remedy(heard, text, remedy):
    answer = heard(failed(text)).answer(1, "")
    assert (answer.ending, answer.retry_at) == (Ending.UNAVAILABLE, None)
    assert remedy in answer.text.removeprefix(f"{text}\n")


@pytest.mark.parametrize(
    ("told", "meant"),
    [
        ("or try again at Mar 2nd, 2030 5:46 PM.", lambda: datetime(2030, 3, 2, 17, 46, 59)),
        ("Try again at 12:05 AM.", lambda: datetime.combine(date.today(), time(0, 5, 59))),
    ],
)
def test_a_limit_lifts_at_the_end_of_the_local_minute_that_is_told(heard, told, meant):
    assert heard(failed(f"You hit your usage limit. {told}")).answer(1, "").retry_at == meant().astimezone()


def test_a_command_that_was_logged_does_not_pass_for_the_reason_of_a_crash(heard):
    log = "INFO codex_core::stream_events_utils: ToolCall: grep 'usage limit' 'ran out of room'\npanicked\n"
    answer = heard(conversation="t1").answer(101, log)
    assert (answer.ending, answer.text[-8:]) == (Ending.FAILED, "panicked")
    assert "ToolCall" not in answer.text


def test_a_broken_config_is_named(tmp_path):
    (tmp_path / "config.toml").write_text("model =")
    with pytest.raises(LoopError, match=r"config\.toml"):
        CodexAgent(AgentSpec("codex")).login({"CODEX_HOME": str(tmp_path)})
