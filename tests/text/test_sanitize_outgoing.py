import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from the_loop.text.command_parser import parse
from the_loop.text.sanitize_outgoing import block, code, defuse, fit, is_ours, marker, title

quick = settings(derandomize=True, database=None, deadline=None, max_examples=200)
render = MarkdownIt("commonmark").enable("table").render
OVERRIDES = {"start": "@bot go", "pause": "/wait", "do": "go on"}
PIECES = [
    *OVERRIDES.values(),
    *["the-loop stop", "@octo", "&#64;octo", "Fixes #3", "![a](http://x/y)", "<img src=x>", marker("k")],
    *[
        "```",
        "~~~",
        "    ",
        "\n\n",
        "> ",
        "- ",
        "](",
        "]: ",
        "\n-|-\n",
        "http://x",
        *"\n\n\r ``[)|\\!\u200b\ufeff",
    ],
]
markdown = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


def acted_on(text):
    """The page without its code."""
    return re.sub(r"<code.*?</code>", " ", render(text), flags=re.DOTALL)


def test_only_a_marker_on_the_first_line_makes_a_comment_ours():
    mark = marker("reply-1")
    assert mark == "<!-- the-loop:reply-1 -->"
    assert all(map(is_ours, [mark, f"{mark}\nDone", f"{mark}\r\nDone"]))
    assert not any(map(is_ours, ["", f"> {mark}", f"Hi\n{mark}", f"    {mark}", f"{mark} is odd"]))


@pytest.mark.parametrize(
    "text",
    [
        "# Done\n\n- **Bold**, _slanted_, ~~gone~~\n- [x] see #3\n\n> Quote\n\n---\n1. a > b & c",
        "[Docs](https://example.com/a_(b)), <https://example.com>, me@example.com and left-pad@1.3",
        "| a | b |\n|---|---|\n| `@x` | one<br>two |",
        "Use `@cache`, ``a ` <b>``, [`@x`](https://example.com) and `two\n@lines`.",
        "```py\r\n@cache\r\n/approve\r\nthe-loop stop\r\n<!-- Fixes #3 -->\r\n```\r\n",
        "- Item\n\n  ~~~\n  @x\n  ~~~\n\nText\n\n    @indented",
        "This fixes the crash, with prefixes #3 uses.",
    ],
)
def test_ordinary_markdown_and_code_are_left_as_they_are(text):
    assert defuse(text, {}) == text


@pytest.mark.parametrize(
    "text",
    [
        "@octo",
        "cc @octo/team",
        "_@octo_",
        "\\@octo",
        "&#64;octo &commat;octo @&#111;cto",
        "\\`@octo`",
        "`a\n\n@octo`",
        "[a](`) @octo `)",
        "a | b\n-|-\n`x | @octo`",
        "<div>\n@octo\n</div>",
        "> ```\n@octo",
        "](&#64;octo)",
        "`\n<div>@octo`",
    ],
)
def test_nobody_is_pinged(text):
    assert "@octo" not in acted_on(defuse(text, {}))


@pytest.mark.parametrize(
    "text",
    ["Fixes #3", "closed: #3", "**Resolves** a/b#3", "fix GH-3", "Close https://github.com/a/b/issues/3"],
)
def test_no_issue_is_closed_and_the_words_look_the_same(text):
    for made in (defuse(text, {}), title(text)):
        assert not re.search("(?i)fix|close|resolve", made)
        assert made.replace("\u200b", "") == text


@pytest.mark.parametrize(
    "text", ["> > > \t@octo", ">a\n\t>```@octo", "2. |a\n-|-\n    @octo", "[^`]: @octo `"]
)
def test_what_only_markdown_it_takes_for_code_pings_nobody(text):
    made = defuse(text, {})
    assert "@octo" not in made or made == f"\\{text}"


def test_no_line_commands_a_bot():
    made = defuse("/approve\n  /lgtm\nThe-loop stop\ngo on", OVERRIDES)
    assert all(line.strip().startswith("&zwnj;") for line in made.split("\n"))


def test_a_table_that_only_github_would_see_is_broken_up():
    assert defuse("a\n|-|\n`x | @octo`", {}) == "a\n|\\-|\n`x | @octo`"


def test_html_and_definitions_become_visible_text():
    page = render(defuse("<details>\n<!-- one -->\n\n[//]: # (two)\n\nVec<String>", {}))
    assert all(text in page for text in ["&lt;details&gt;", "&lt;!-- one", "(two)", "Vec&lt;String&gt;"])


@quick
@given(markdown, st.sampled_from([{}, OVERRIDES]), st.integers(50, 150))
def test_defused_text_sets_nothing_off_whole_or_cut(text, overrides, limit):
    whole = defuse(text, overrides)
    for made in (whole, fit(whole, limit)):
        assert parse(made, overrides).commands == ()
        assert not is_ours(made)
        assert not re.search(r"<img|<!--|\W@octo|\bFixes #3", acted_on(made))
        assert render(f"{made}\n\nFooter").endswith("<p>Footer</p>\n")


def test_text_that_fits_is_not_touched():
    assert fit("```\n" + "a" * 96, 100) == "```\n" + "a" * 96


@pytest.mark.parametrize("text", ["a" * 70_000, "word " * 14_000, "````\n" + "line\n" * 14_000], ids=len)
def test_long_text_is_cut_near_the_limit_with_a_note(text):
    cut = fit(text)
    assert 59_700 < len(cut) <= 60_000
    assert "<p><em>Cut short" in render(cut)


@quick
@given(markdown, st.integers(0, 120))
def test_cut_text_never_passes_the_limit(text, limit):
    assert len(fit(text, limit)) <= limit


def test_a_title_is_one_short_line():
    assert title(" Ask\r\n@octo\x1b[1m\u202e now ") == "Ask @\u200bocto now"
    assert len(title("@a " * 200)) == 200


@quick
@given(markdown)
def test_any_text_becomes_one_span_or_one_block(text):
    assert re.fullmatch(r"<p>a <code>[^<]*</code> b</p>\n", render(f"a {code(text)} b"))
    assert re.fullmatch(r"<pre><code>[^<]*</code></pre>\n<p>b</p>\n", render(f"{block(text)}\nb"))


def test_code_shows_its_text():
    assert render(code("`a` b")) == "<p><code>`a` b</code></p>\n"
    assert block("a\n```\n") == "````\na\n```\n````"
