"""Claude Code's SessionStart hook: tells the agent where its item stands. Arguments: CONFIG REF."""

import json
import sys
from pathlib import Path

from the_loop.config.load import load_config
from the_loop.model.refs import Ref
from the_loop.state.items import load_item

update = load_item(load_config(Path(sys.argv[1])), Ref(sys.argv[2]))
if position := update.record.graph:
    passed = [fact.node for fact in position.log if fact.kind == "entered" and fact.node != position.node]
    text = (
        f"the-loop: {update.ref} stands at the phase {position.node} ({position.status}). "
        f"Phases entered before: {', '.join(dict.fromkeys(passed)) or 'none'}. "
        f"Phases left out: {', '.join(position.skipped) or 'none'}."
    )
    print(json.dumps({"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": text}}))
