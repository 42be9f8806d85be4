import pytest
import yaml
from the_loop.base.errors import InputError
from the_loop.config.yaml_file import parse_yaml

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.fixture(autouse=True, params=["C", "Python"])
def either_parser(request, monkeypatch):
    if request.param == "Python":
        monkeypatch.delattr(yaml, "CSafeLoader", raising=False)


def test_a_value_keeps_its_spelling():
    data = parse_yaml(b"on: [1, 2.5, true, ~, '1', no, 007, 1.10, 1_0, 1:30, 2025-01-01]", "f")
    assert data == {"on": [1, 2.5, True, None, "1", "no", "007", "1.10", "1_0", "1:30", "2025-01-01"]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(encoding):
    assert parse_yaml("---\r\n\r\na: é  \r\n---\r\n".encode(encoding), "f") == {"a": "é"}


def test_anchors_and_merges_work():
    assert parse_yaml(b"a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}", "f")["b"] == {"x": 1, "y": 3}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a: 1\nb: 2\na: 3", "line 3 repeats the key 'a'"),
        (BOMB, "100,000 values"),
        ("a: &a [*a]", "alias with no anchor"),
        ("[" * 40 + "]" * 40, "32 levels"),
        ("[" * 200_000, "nest"),
        ("#" * 1_000_001, "larger than 1 MB"),
        ("a: 1\n---\nb: 2", "line 3 begins a second document"),
        ("a: !!python/name:os.system", "YAML tag"),
        ("a:\n  - {checkout}: 1", "line 2 has a key that is not a word"),
        ("a: 1\nlabel: the-loop: go", "line 2 .* quotes"),
        ("a:\n\tb: 1", "line 2 .* spaces"),
        ('a: "open\nb: 1\nc: 2', "line 1 "),
        ("a: caf\xe9", "UTF-8"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(text, expected):
    with pytest.raises(InputError, match=f"^f.yaml: .*{expected}"):
        parse_yaml(text.encode("latin-1"), "f.yaml")
