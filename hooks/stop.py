"""Claude Code's Stop hook: sends the agent back, once, if its documents would fail the gate.

Its argument is JSON: the graph, the item's position and the documents' folder. It saves a turn. The verdict
that counts is the toolkit's own, after the turn.
"""

import json
import os
import sys
from pathlib import Path

import msgspec
from the_loop.admin.check_documents import folder_reader
from the_loop.model.workflow_position import Position
from the_loop.text.agent_reply import read_reply
from the_loop.workflow.gates import document_faults
from the_loop.workflow.graph import Graph

graph, position, spec = msgspec.json.decode(sys.argv[1], type=tuple[Graph, Position, str])
event = json.load(sys.stdin)
asks = read_reply(event.get("last_assistant_message") or "").question
if graph.holds(position) and not (event.get("stop_hook_active") or asks):
    read = folder_reader(Path(os.environ["CLAUDE_PROJECT_DIR"]), spec)
    if faults := document_faults(graph, position, read):
        reason = f"The gate of {position.node} would fail. In {spec}: {'; '.join(faults)}."
        print(json.dumps({"decision": "block", "reason": reason}))
