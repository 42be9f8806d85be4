"""`validate-json`, and `validate-state` on a file with several faults."""

import json

import pytest

GOOD = '{"ref": "github:octo/repo#1"}\n'
BAD = {"ref": 1, "turns": "two", "colour": "red", "control": {"command": "go", "requestedAt": "today"}}
FIELDS = ("`$.ref`", "`$.turns`", "'colour'", "`$.control.command`", "`$.control.requestedAt`", "'actor'")


def test_a_real_stream_passes_through_unchanged(loop, issue):
    issue.comment("the-loop do")
    events = loop.run("fetch-events").stdout
    assert '"kind":"comment"' in events
    assert loop.run("validate-json", "event", stdin=events).stdout == events


def test_every_fault_is_named_and_nothing_after_the_first_is_passed_on(loop):
    lines = f"\ufeff\r\n{GOOD}{json.dumps(BAD)}\n{GOOD}{{\n{'[' * 100_000}\n"
    result = loop.run("validate-json", "schemas/record.schema.json", stdin=lines, code=1)
    assert result.stdout == GOOD
    third = "".join(line for line in result.stderr.splitlines() if "line 3:" in line)
    assert [field for field in FIELDS if field not in third] == []
    assert "line 5: not one JSON value" in result.stderr
    assert "line 6: not one JSON value" in result.stderr


def test_a_fault_in_a_union_is_named_by_the_kind_of_the_line(loop):
    line = '{"kind": "gone", "ref": "github:octo/repo#1"}'
    said = loop.run("validate-json", "event", stdin=line, code=1).stderr
    assert said == "the-loop: stdin, line 1: 'at' is a required property at `$`\n"


@pytest.mark.parametrize("name", ["evnet", "../README.md"])
def test_an_unknown_schema_is_refused_with_the_list(loop, name):
    assert "decision, delivery, event" in loop.run("validate-json", name, code=2).stderr


def test_validate_state_lists_every_fault_of_a_file(loop):
    (loop.root / "portable").mkdir(parents=True)
    (loop.root / "portable/github-octo-repo-1.json").write_text(json.dumps(BAD))
    found = loop.json("validate-state", schema="state-finding", code=1)
    assert [field for field in FIELDS if not any(field in each["problem"] for each in found)] == []
