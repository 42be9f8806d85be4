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


@pytest.mark.parametrize(
    ("message", "reply"),
    [
        ("", Reply("")),
        ("\n  Done.\n", Reply("Done.")),
        ("Use a <question> tag.", Reply("Use a <question> tag.")),
        ("> <question>Why?</question>", Reply("> <question>Why?</question>")),
        ("<details>More</details>", Reply("<details>More</details>")),
        ("Done.\n<question>Why?", Reply("Done.\nWhy?", question=True)),
        ("<question>\n<findings>\n</question>", Reply("<findings>", question=True)),
    ],
)
def test_only_a_known_tag_at_the_start_of_a_line_opens_a_part(message, reply):
    assert read_reply(message) == reply


@pytest.mark.parametrize(
    ("inside", "title", "description"),
    [
        ("Greet", "Greet", ""),
        ("\n\nGreet\n\nOne.\n\nTwo.\n", "Greet", "One.\n\nTwo."),
        ("\n## Greet\nOne.", "Greet", "One."),
        ("\n", None, ""),
    ],
)
def test_a_pull_request_s_first_line_is_its_title(inside, title, description):
    message = f"Before.\n<pull-request>{inside}</pull-request>\nAfter."
    assert read_reply(message) == Reply("Before.\nAfter.", title, description)


@pytest.mark.parametrize(
    ("inside", "findings"),
    [
        ("", ()),
        ("None.", ()),
        ("- No findings", ()),
        ("A leak.", ("A leak.",)),
        ("None of the tests run.", ("None of the tests run.",)),
        ("- a\n* b\n+ c\n1. d\n2) e", tuple("abcde")),
        ("- a, which\n  goes on\n  - and has a part\n- b", ("a, which goes on - and has a part", "b")),
    ],
)
def test_each_outer_list_item_is_one_finding(inside, findings):
    assert read_reply(f"<findings>\n{inside}\n</findings>") == Reply("", findings=findings)


@pytest.mark.parametrize(
    ("message", "answers"),
    [
        ("<answer to=7>Yes.</answer>\n<answer to='8'>No.</answer>", {7: "Yes.", 8: "No."}),
        ('<answer to="7">Yes.</answer>\n<answer to="7">And more.</answer>', {7: "Yes.\nAnd more."}),
        ('<answer to="7"> </answer>', {}),
    ],
)
def test_each_inline_comment_gets_one_answer_at_most(message, answers):
    assert read_reply(message, frozenset({7, 8})) == Reply("", answers=answers)


def test_the_answer_after_a_long_log_is_kept_and_the_log_stays_code():
    text = abridge("Testing.\n```\n" + "a line of the log\n" * 10_000 + "```\nThe answer.", 1000)
    assert len(text) <= 1100
    assert text.startswith("Testing.\n```\na line")
    assert text.endswith("a line of the log\n```\nThe answer.")
    assert text.count("```") == 4
