import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from the_loop.text.sanitize_incoming import digest, printable, quote

PIECES = ["</quoted", "<quoted", "-0123>", "<!--", "-->", "```", "&#8203;", *'<>/"\n\r`\u200b\x1b\ud800']
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join)


def inside(text):
    return "\n".join(quote(text, "issue").split("\n")[1:-1])


@pytest.mark.parametrize(
    "hidden",
    [
        "a <!-- SECRET --> b",
        "<!--\n\n```\nSECRET\n```\n\n-->",
        "a <!-- `SECRET` -->",
        "\\`<!-- SECRET -->`",
        "> - <!-- SECRET -->",
        "<div><!--\n\nSECRET\n\n<!-- -->",
        "<?SECRET?>",
        "a <![CDATA[ SECRET ]]>",
        "<!X SECRET>",
        "[//]: # (SECRET)",
        "[SECRET]: https://example.com/SECRET",
        '[a](https://example.com "SECRET")',
        "[](https://example.com/SECRET)",
        "![SECRET](a.png)",
        '<img alt="SECRET" src="a.png">',
        "a <b title='SECRET > x'>b</b>",
        "```python SECRET\ncode\n```",
        "a | b\n-|-\n1 | 2 | SECRET",
        "a | b\n-|-\n` <!-- SECRET --> | `",
        "\u200b```\na <!-- SECRET -->",
    ],
)
def test_what_the_page_does_not_show_is_left_out(hidden):
    shown = inside(f"Before\n\n{hidden}\n\nAfter")
    assert "SECRET" not in shown
    assert shown.startswith("Before")
    assert shown.endswith("After")


def test_invisible_characters_and_escapes_are_left_out():
    assert inside("a\u200b\u202e\U000e0041\ufe01\u3164\0\x1b[31m\x1b]0;title\x07&#xE0041;&zwnj;b") == "ab"


@pytest.mark.parametrize(
    "text",
    [
        "```html\n<!-- header -->\n\t<a title='x'>&zwnj;</a>\n```",
        "Code:\n\n    <!-- kept -->",
        "Write `<!-- more -->` or [`<b a=1>`](https://example.com).",
        "if a < b && c > d: Vec<String> é 日本語 &amp;",
        "See [1].\n\n[1]: https://example.com/a",
        "| a | b |\n|---|---|\n| `x\\|y` | 2 |",
        "E   <Foo object at 0x7f> != <class 'int'>",
    ],
)
def test_code_and_visible_text_stay_as_written(text):
    assert inside(text) == text


def test_the_block_names_its_source():
    assert 'source="comment by @octo on #3"' in quote("Hello", "comment by @octo on #3")


def test_a_copy_of_a_block_cannot_close_the_one_around_it():
    assert len(re.findall("</?quoted", quote(quote("Hello", "issue"), "issue"))) == 2


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(texts, texts)
def test_any_text_and_source_make_exactly_one_block(text, source):
    block = quote(text, source)
    assert re.fullmatch(r'<(quoted-\w{16}) source="[^"<>\n]*">\n.*\n</\1>', block, re.DOTALL)
    assert len(re.findall("</?quoted", block)) == 2
    assert block == printable(block) == quote(text, source)


def test_printable_text_cannot_drive_a_terminal():
    assert printable("a\x1b[2J\x9b1m\x08\x1b\r\nb\rc\td\u202e") == "a\nb\nc\td"


def test_a_digest_is_the_start_of_sha256():
    assert digest("abc") == "ba7816bf8f01cfea"
    assert digest("\ud800") != digest("\ud801")
