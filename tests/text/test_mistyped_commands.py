import pytest
from the_loop.text.command_parser import parse

from tests.support.conversation import Conversation


@pytest.mark.parametrize(
    ("body", "meant"),
    [
        ("@the-loop please stop", "stop"),
        ("the-loop can you stop", "stop"),
        ("stop the-loop", "stop"),
        ("ok the-loop start", "start"),
        ("Looks good, the-loop execute", "execute"),
        ("the-loop excute looks good", "execute"),
        ("`the-loop resume` `budget:40`", "resume"),
        ("`the-loop stop` please", "stop"),
        ("\u201cthe-loop start\u201d", "start"),
        ("```sh\r\nthe-loop start budget:5\r\n```\r\n", "start"),
    ],
)
def test_a_command_in_another_form_gets_a_reply_with_what_to_type(body, meant):
    parsed = parse(body, {})
    assert parsed.commands == ()
    assert f"If you meant {{{meant}}}" in parsed.problem


@pytest.mark.parametrize(
    "body",
    [
        "the-loop revise the second paragraph",
        "the-loop preview the page",
        "the-loop top priority is speed",
        "the-loop paused again, and I wonder why",
        "@the-loop why?",
        "To end it you can say: the-loop stop",
        "```\nmake test\n```",
        "ok",
    ],
)
def test_words_that_only_resemble_a_command_go_to_the_agent(body):
    assert not parse(body, {}).is_attempt


def test_a_sum_of_dollars_is_not_silently_taken_for_the_task():
    assert "`budget:5`" in parse("the-loop start $5", {}).problem


@pytest.mark.parametrize("body", ["@the-loop fix this", "the-loop go ahead", "the-loop doo rename the flag"])
def test_whoever_speaks_to_the_loop_where_nothing_runs_is_told_how_to_start(body):
    (reply,) = Conversation().say(body)
    assert reply.endswith("Comment `the-loop start` to begin.")
    assert Conversation().say(body, by="mallory") == []
