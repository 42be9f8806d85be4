"""The hooks that an agent is handed in a workflow. They only advise: the toolkit judges the gate itself.

They run in the sandbox, which hides the state, so their arguments hold all that they need.
"""

import json
import sys

import msgspec
from msgspec.structs import replace

from the_loop.base.package_data import shipped
from the_loop.config.repo_config import RepoConfig
from the_loop.config.settings import Config
from the_loop.model.record import Record
from the_loop.workflow.load_graph import graph_of
from the_loop.workflow.phase_prompt import spec_folder

HOOKS = shipped("hooks")


def workflow_hooks(config: Config, record: Record, repo: RepoConfig) -> dict[str, tuple[str, ...]]:
    if not (position := record.graph):
        return {}
    passed = [each.node for each in position.log if each.kind == "entered" and each.node != position.node]
    text = (
        f"the-loop: {record.ref} stands at the phase {position.node} ({position.status}). "
        f"Phases entered before: {', '.join(dict.fromkeys(passed)) or 'none'}. "
        f"Phases left out: {', '.join(position.skipped) or 'none'}."
    )
    start = {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": text}}
    gate = graph_of(config, record.run.mode), replace(position, log=()), spec_folder(repo, record.ref)
    return {
        "SessionStart": ("printf", "%s", json.dumps(start)),
        "Stop": (sys.executable, "-I", str(HOOKS / "stop.py"), msgspec.json.encode(gate).decode()),
    }
