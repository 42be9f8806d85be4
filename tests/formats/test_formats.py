"""Config and state that a release has stored open whole. Each folder here is what one release wrote."""

import json
import shutil
from pathlib import Path

import pytest

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/cli-config.yaml"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_an_item_in_mid_workflow_keeps_its_position_and_its_waiting_input(loop, release):
    root = shutil.copytree(release, loop.folder / "stored")
    loop.env["THE_LOOP_CONFIG"] = str(root / "cli-config.yaml")
    loop.run("validate-state")
    prompt = loop.run("render-prompt", "--ref", "1").stdout
    assert all(text in prompt for text in ("design-approval", "boom", "Why?", "One more thing."))
    assert list(json.loads(loop.run("sessions", "show", "1").stdout)["collaborators"]) == ["bob"]
