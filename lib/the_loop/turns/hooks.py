"""The hooks that an agent is handed in a workflow. They only advise: the toolkit judges the gate itself."""

import sys

from the_loop.config.model import Config
from the_loop.rules.refs import Ref
from the_loop.state.shipped import shipped


def hooks_for(config: Config, ref: Ref) -> dict[str, tuple[str, ...]]:
    def argv(name: str) -> tuple[str, ...]:
        return (sys.executable, "-I", str(shipped("hooks") / name), str(config.file), str(ref))

    return {"SessionStart": argv("session_start.py"), "Stop": argv("stop.py")}
