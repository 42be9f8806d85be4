import pytest
from the_loop.text.command_parser import parse


@pytest.mark.parametrize(
    "line",
    [
        "stop taking too long",
        "stop closing as duplicate",
        "stop waiting for upstream",
        "stop running this",
        "pause waiting for design input",
        "pause getting expensive",
        "execute lgtm",
        "execute, no further comments",
        "do: if the file is missing, return None",
        "do rename the flag. Is that hard?",
        "do note_taking",
        "start with the tests",
        "help start",
    ],
)
def test_a_reason_or_a_task_leaves_the_command_standing(line):
    parsed = parse(f"the-loop {line}", {})
    assert (parsed.commands, parsed.problem) == ((line.split()[0].strip(",:"),), None)


@pytest.mark.parametrize(
    "line",
    [
        "do **not** write any code yet",
        "do _not_ write code",
        "do please not write code",
        "do the tests pass on v1.2?",
        "stop adding comments",
        "start doesn\u2019t need the label",
    ],
)
def test_a_sentence_is_no_attempt_at_a_command(line):
    assert not parse(f"the-loop {line}", {}).is_attempt


@pytest.mark.parametrize(
    "line",
    [
        "execute - not yet",
        "execute: no",
        "execute, but only after CI passes",
        "execute, is that right?",
        "start when CI is green",
        "start?",
        "resume later",
        "do, not start",
        "do tests, docs and types pass?",
        "stop editing files, I will take over",
        "stop running the slow tests",
    ],
)
def test_in_doubt_nothing_runs_and_the_reply_asks(line):
    parsed = parse(f"the-loop {line}", {})
    assert parsed.commands == ()
    assert f"If you meant {{{line.split()[0].strip(',:?')}}}" in parsed.problem
