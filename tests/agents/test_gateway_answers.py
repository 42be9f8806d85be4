"""What the gateway makes of an answer: its cost, and whether it holds the login."""

import io
import json

import pytest
from the_loop.agents import codex_login
from the_loop.agents.claude_login import ClaudeLogin
from the_loop.agents.codex_login import CodexLogin
from the_loop.agents.gateway.answers import pieces
from the_loop.agents.gateway.meter import Budget, Count, Meter, read_count
from the_loop.agents.protocol import ModelRequest
from the_loop.base.errors import LoopError
from the_loop.model.usage import Usage

from tests.real.model import _aws_frame as aws_frame

KEY = "the/key"
READ = {"input_tokens": 1000, "cache_read_input_tokens": 40_000, "cache_creation_input_tokens": None}
MESSAGE = {"model": "claude-opus-5", "usage": READ | {"output_tokens": 100}}
EVENTS = [
    {"type": "message_start", "message": MESSAGE | {"usage": READ | {"output_tokens": 1}}},
    {"type": "content_block_delta", "delta": {"text": KEY}},
    {"type": "message_delta", "usage": MESSAGE["usage"]},
]


def stream(*events):
    return "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events).encode()


def passed_on(body, count=lambda event: None, is_error=False):
    found = list(pieces(io.BytesIO(body), [KEY], is_error=is_error))
    for _, event in found:
        count(event)
    return b"".join(piece for piece, _ in found)


@pytest.fixture
def budget(tmp_path):
    return Budget(str(tmp_path / "count"), usd=0.015, tokens=1000)


@pytest.mark.parametrize(
    "body",
    [stream(*EVENTS), json.dumps(MESSAGE, indent=2).encode(), b"".join(map(aws_frame, EVENTS))],
    ids=["stream", "whole", "aws"],
)
def test_an_answer_is_counted_once_and_passed_on_unchanged(budget, tmp_path, body):
    meter = Meter(budget, ClaudeLogin((), {"HOME": str(tmp_path)}).least_price)
    assert passed_on(body, meter.follower()) == body
    assert meter.admits()
    assert read_count(budget) == Count(Usage(41_000, 100, 0.01))
    passed_on(body, meter.follower())
    assert not meter.admits()
    assert read_count(budget) == Count(Usage(82_000, 200, 0.02), refused=True)


def test_tokens_without_a_price_are_counted_on_from_what_a_killed_run_left(budget):
    body = stream({"type": "response.completed", "response": {"usage": {"input_tokens": 600}}})
    for is_left in (True, False):
        meter = Meter(budget, lambda model: None)
        passed_on(body, meter.follower())
        assert meter.admits() is is_left
    assert read_count(budget).usage == Usage(1200, 0, 0, 1200)


@pytest.mark.parametrize("repeated", [rb'"\ud83d"', b"1e999"])
def test_an_odd_value_that_the_answer_repeats_hides_no_cost(budget, repeated):
    body = b'data: {"response": {"tools": [%b], "usage": {"input_tokens": 600}}}\n\n' % repeated
    assert passed_on(body, Meter(budget, lambda model: None).follower()) == body
    assert read_count(budget).usage.input_tokens == 600


@pytest.mark.parametrize(
    ("body", "is_error"),
    [
        (f"<html>\n{KEY}".encode(), True),
        (b'{"message": "the\\/key"}', True),
        (json.dumps({"error": {"message": KEY}}).encode(), False),
        (stream(EVENTS[0], {"type": "error", "error": {"message": KEY}}), False),
        (stream({"type": "response.failed", "response": {"error": {"message": KEY}}}), False),
    ],
)
def test_an_error_loses_the_login_whatever_its_status(body, is_error):
    answer = passed_on(body, is_error=is_error)
    assert b"[redacted]" in answer and b"key" not in answer


def test_codexs_key_goes_to_the_address_in_the_systems_config(tmp_path, monkeypatch):
    monkeypatch.setattr(codex_login, "SYSTEM_CONFIG", system := tmp_path / "system.toml")
    system.write_text('model_provider = "a"\nmodel_providers.a.base_url = "https://a.example"')
    (tmp_path / "config.toml").write_text('model_providers.a.env_key = "PASS"')
    login = CodexLogin(("codex",), {"CODEX_HOME": str(tmp_path), "PASS": KEY})
    assert login.upstream(ModelRequest("/responses", "", {}, ""), "/responses") == "https://a.example"
    assert login.variables["PASS"] == KEY


@pytest.mark.parametrize("words", [("-c", 'openai_base_url="https://a.example"'), ("--profile", "work")])
def test_an_address_that_the_gateway_cannot_know_is_refused(tmp_path, words):
    with pytest.raises(LoopError, match=r"config\.toml"):
        CodexLogin(("codex", *words), {"HOME": str(tmp_path)}).sample("http://127.0.0.1:1")
