"""No text crashes the ref grammar or the comment parser, or costs them more than its length."""

import time
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from the_loop.model.refs import REF_PATTERN, Ref
from the_loop.text.command_parser import parse

from tests.faults.machine import LONG

seeded = settings(max_examples=5000 if LONG else 150, derandomize=True, deadline=None, database=None)
refs = st.from_regex(REF_PATTERN, fullmatch=True)
pieces = st.sampled_from([*"aB1-+_./#: \n\0\N{KELVIN SIGN}\N{ARABIC-INDIC DIGIT ONE}\ud800", "..", "github"])
near_misses = st.builds(
    lambda ref, at, piece: ref[:at] + piece + ref[at:], refs, st.integers(-30, 30), pieces
)


@seeded
@given(refs | near_misses | st.text())
def test_any_text_is_refused_or_is_a_ref_with_a_safe_file_name_of_its_own(text):
    try:
        ref = Ref(text)
    except ValueError as error:
        assert "is not a ref" in str(error) and len(str(error).encode()) < 1000
        return
    assert text.isascii() and ref.lower() == text.lower() and ref.project.item(ref.key) == ref
    assert "/" not in ref.slug and len(f"{ref.slug}.json") <= 255
    assert Ref.from_slugs([ref.slug]) == [ref]  # so no two refs share one


@seeded
@given(
    st.lists(pieces).map("".join)
    | near_misses.map(lambda text: text.lower().translate({58: "-", 47: "-", 35: "-"}))
)
def test_any_file_name_is_passed_over_or_is_exactly_one_ref_s(name):
    assert [ref.slug for ref in Ref.from_slugs([name])] in ([], [name])


def read_everyhow(text):
    parse(f"the-loop do {text}", {})
    parse(f"{text}\nthe-loop stop", {})
    for name in (text, f"github:{text}", f"github-{text}"):
        Ref.from_slugs([name])
        with suppress(ValueError):
            Ref(name)


def cost(text):
    """In time on the processor, which other programs hardly affect."""
    began = time.process_time()
    read_everyhow(text)
    return time.process_time() - began


UNITS = [
    " ",
    "\n",
    "> ",
    "- ",
    "`",
    "``` \n",
    "[",
    "<",
    "<!--",
    "<a ",
    "*a",
    "a-",
    "a/",
    "1",
    "@a ",
    "&",
    "|a\n",
]
UNITS += [
    "\\",
    "the-loop stop\n",
    "instance:a ",
    "On a wrote\n",
    "<details>\n\n",
    "[a]: b\n",
    "\u200b",
    "` ``",
]


@pytest.mark.parametrize("unit", UNITS if LONG else UNITS[::3], ids=ascii)
def test_a_body_of_256_kb_costs_no_more_than_linear_time(unit):
    cost(unit)  # imports
    small, large = (unit * (size // len(unit)) for size in (2**14, 2**18))
    # Sixteen times the text: linear is 16, and quadratic 256.
    assert any(cost(large) < 64 * cost(small) + 0.05 for _ in range(3))
