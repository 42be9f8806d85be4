"""The lines here are what Claude Code 2.1 prints, less the keys that we do not read."""

import json

import pytest
from the_loop.agents.claude import ClaudeAgent
from the_loop.agents.protocol import Request
from the_loop.config.settings import AgentSpec
from the_loop.model.ending import Ending
from the_loop.model.usage import Usage

AGENT = ClaudeAgent(AgentSpec())
INIT = {"type": "system", "subtype": "init", "session_id": "c1"}
SAID = {"type": "assistant", "session_id": "c1", "message": {"content": [{"type": "text", "text": "Hi"}]}}
RESULT = {"type": "result", "subtype": "success", "is_error": False, "result": "Hi"}


def heard(*events, **request):
    listener = AGENT.listener(Request("", **request))
    for event in events:
        listener.read_line(event if isinstance(event, str) else json.dumps(event))
    return listener


def used(answers):
    tokens = {
        "inputTokens": 10,
        "cacheReadInputTokens": 80,
        "cacheCreationInputTokens": 10,
        "outputTokens": 5,
    }
    return {"model": {name: answers * n for name, n in {**tokens, "costUSD": 0.1}.items()}}


def test_a_conversation_is_told_only_once_the_model_has_answered():
    assert heard(INIT).conversation is None
    assert heard(INIT, SAID).conversation == "c1"


def test_lines_that_are_not_events_are_passed_over():
    noise = ["", "Warning: old", '{"type": "res', "[1]", "null", '{"type": "assistant"}']
    assert heard(*noise, RESULT).answer(0, "").ending == Ending.ANSWERED
    assert not any(map(AGENT.narrate, noise))


def test_an_error_with_exit_0_is_a_failure():
    answer = heard({**RESULT, "is_error": True, "result": "API Error: 400"}).answer(0, "")
    assert (answer.ending, answer.text) == (Ending.FAILED, "API Error: 400")


def test_no_result_is_a_failure_that_quotes_stderr():
    answer = heard(INIT, SAID).answer(0, "out of memory\n")
    assert answer.ending == Ending.FAILED
    assert answer.text.endswith("out of memory")


def test_an_answer_that_speaks_of_a_limit_is_still_an_answer():
    assert heard({**RESULT, "result": "You've hit your limit"}).answer(0, "").ending == Ending.ANSWERED


@pytest.mark.parametrize("error", ["billing_error", "authentication_failed", "rate_limit", "server_error"])
def test_trouble_with_the_account_or_the_service_is_unavailable(error):
    answer = heard({**SAID, "error": error}, {**RESULT, "is_error": True}).answer(1, "")
    assert (answer.ending, answer.retry_at) == (Ending.UNAVAILABLE, None)


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        ("oauth_org_not_allowed", "administrator"),
        ("cloud_credential_error", "cloud's credentials"),
        ("a_kind_of_a_later_version", "by itself"),
    ],
)
def test_an_accounts_problem_names_its_remedy(error, remedy):
    answer = heard({**SAID, "error": error}, {**RESULT, "is_error": True}).answer(1, "")
    assert answer.ending == Ending.UNAVAILABLE
    assert remedy in answer.text


@pytest.mark.parametrize(
    ("on_extra_usage", "error", "waits"),
    [(False, "rate_limit", True), (True, "rate_limit", False), (True, "server_error", False)],
)
def test_only_a_limit_that_stopped_the_turn_is_waited_for(on_extra_usage, error, waits):
    limit = {"rate_limit_info": {"status": "rejected", "resetsAt": 2**31, "isUsingOverage": on_extra_usage}}
    answer = heard(limit, {**SAID, "error": error}, {**RESULT, "is_error": True}).answer(1, "")
    assert (answer.ending, bool(answer.retry_at)) == (Ending.UNAVAILABLE, waits)


def test_a_version_that_lacks_an_option_is_to_be_upgraded():
    answer = heard().answer(1, "error: unknown option '--restricted'")
    assert answer.ending == Ending.UNAVAILABLE
    assert "Upgrade" in answer.text


def test_too_long_a_conversation_is_forgotten_but_too_long_a_first_prompt_fails():
    result = {**RESULT, "is_error": True, "terminal_reason": "prompt_too_long"}
    assert heard(result, conversation="c1").answer(1, "").ending == Ending.FORGOTTEN
    assert heard(result).answer(1, "").ending == Ending.FAILED


def test_usage_includes_cached_tokens_and_leaves_out_earlier_runs():
    result = {**RESULT, "modelUsage": used(3), "model_usage_since_last_result": used(1)}
    assert heard(result, spent=Usage(200, 10, 0.2)).answer(0, "").usage == Usage(100, 5, 0.1)


def test_a_run_is_counted_even_if_the_running_total_has_lost_earlier_ones():
    result = {**RESULT, "modelUsage": used(1), "model_usage_since_last_result": used(1)}
    assert heard(result, spent=Usage(900, 90, 9)).answer(0, "").usage == Usage(100, 5, 0.1)


def test_a_clouds_variables_count_only_when_it_is_used(tmp_path):
    environ = {"HOME": str(tmp_path), "AWS_SECRET_ACCESS_KEY": "a-secret", "GOOGLE_CLOUD_PROJECT": "p"}
    assert AGENT.login(environ).variables == {}
    on_bedrock = AGENT.login({**environ, "CLAUDE_CODE_USE_BEDROCK": "1"}).variables
    assert environ.keys() & on_bedrock.keys() == {"AWS_SECRET_ACCESS_KEY"}
