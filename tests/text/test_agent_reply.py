import pytest
from the_loop.text.agent_reply import Reply, read_reply
from the_loop.text.sanitize_outgoing import abridge


@pytest.mark.parametrize("fence", ["```", "~~~", "````xml"])
@pytest.mark.parametrize("tag", ["question", "findings", "pull-request"])
def test_a_tag_in_a_code_fence_is_text(fence, tag):
    message = f"The format:\n{fence}\n<{tag}>\nWhy?\n</{tag}>\n{fence.removesuffix('xml')}\nThat is all."
    assert read_reply(message) == Reply(message)


@pytest.mark.parametrize(
    ("message", "reply"),
    [
        ("<findings></findings> All is well.", Reply("All is well.", findings=())),
        ("<findings>\n- a: b\n</findings> Fixed.\nBye.", Reply("Fixed.\nBye.", findings=("a: b",))),
        ("<findings></findings><question>Why?</question>", Reply("Why?", findings=(), question=True)),
        ("```\ncode\n```\n<question>Why?</question>", Reply("```\ncode\n```\nWhy?", question=True)),
        ("```inline``` code\n<findings></findings>", Reply("```inline``` code", findings=())),
        ('<answer to="7">```py\nx\n```</answer>\nDone.', Reply("Done.", answers={7: "```py\nx\n```"})),
        ('<answer to="7">\n```\n</answer>\n```\n</answer>', Reply("", answers={7: "```\n</answer>\n```"})),
        ('<answer to="7">End with `</answer>`.</answer>', Reply("", answers={7: "End with `</answer>`."})),
        ('<answer to="8">Which?</answer>', Reply("Which?")),
        ("<pull-request>Old\n\nA</pull-request>\n<pull-request>New</pull-request>", Reply("", "New")),
    ],
)
def test_a_tag_holds_what_stands_before_its_end_and_no_more(message, reply):
    assert read_reply(message, frozenset({7})) == reply


def test_the_answer_after_a_long_log_is_kept_and_the_log_stays_code():
    text = abridge("Testing.\n```\n" + "a line of the log\n" * 10_000 + "```\nThe answer.", 1000)
    assert len(text) <= 1100
    assert text.startswith("Testing.\n```\na line")
    assert text.endswith("a line of the log\n```\nThe answer.")
    assert text.count("```") == 4
