"""Claude Code's Stop hook: sends the agent back, once, if its documents would fail the gate.

Arguments: CONFIG REF. It saves a turn. The verdict that counts is the toolkit's own, after the turn.
"""

import json
import sys
from pathlib import Path

from the_loop.admin.check_documents import folder_reader
from the_loop.config.load import load_config
from the_loop.git.mirror import RepoMirror
from the_loop.model.refs import Ref
from the_loop.state.items import load_item
from the_loop.state.paths import CHECKOUT
from the_loop.text.agent_reply import read_reply
from the_loop.workflow.gates import document_faults
from the_loop.workflow.load_graph import graph_of
from the_loop.workflow.phase_prompt import spec_folder

config, ref, event = load_config(Path(sys.argv[1])), Ref(sys.argv[2]), json.load(sys.stdin)
record = load_item(config, ref).record
asks = read_reply(event.get("last_assistant_message") or "").question
graph = graph_of(config, record.run.mode)
if record.graph and graph.holds(record.graph) and not (event.get("stop_hook_active") or asks):
    spec = spec_folder(RepoMirror(config, ref).harness(), ref)
    read = folder_reader(CHECKOUT.path(config.root, ref.slug), spec)
    if faults := document_faults(graph, record.graph, read):
        reason = f"The gate of {record.graph.node} would fail. In {spec}: {'; '.join(faults)}."
        print(json.dumps({"decision": "block", "reason": reason}))
