import json

import pytest
from the_loop.base.errors import InputError
from the_loop.workflow.load_graph import load_graph


@pytest.mark.parametrize(
    ("node", "change", "cause"),
    [
        ("work", {"edges": {}}, "nodes.work is a dead end"),
        ("work", {"edges": {"passed": "work"}}, "round in a circle"),
        ("work", {"edges": {"passed": "nowhere"}}, "nowhere, which is no node"),
        ("work", {"edges": {"passed": "end"}}, "nodes.gate is unreachable"),
        ("work", {"exit": ["chekcs"]}, "chekcs"),
        ("work", {"assignment": ""}, "needs an assignment"),
        ("work", {"optional": True}, "no node has the entry hook checklist"),
        ("work", {"entry": ["briefing"]}, "not for the actor agent"),
        ("gate", {"entry": ["critics"]}, "not for the actor human"),
        ("gate", {"approves": ["nothing"]}, "nothing, which is no node"),
        ("end", {"optional": True}, "cannot be optional"),
    ],
)
def test_a_faulty_graph_is_refused_with_its_file_and_the_cause(tmp_path, node, change, cause):
    nodes = {
        "work": {"actor": "agent", "assignment": "Work.", "edges": {"passed": "gate"}},
        "gate": {"actor": "human", "assignment": "Answer.", "edges": {"passed": "end"}},
        "end": {"actor": "nobody"},
    }
    nodes[node] |= change
    (path := tmp_path / "own.yaml").write_text(json.dumps({"name": "own", "nodes": nodes}))
    with pytest.raises(InputError, match=f"(?s)own.yaml.*{cause}"):
        load_graph(path)
