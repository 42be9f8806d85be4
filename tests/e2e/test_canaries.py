"""The operator's secrets, as seen by all that runs a repository's code."""

import json
import subprocess

import pytest

from tests.support import canaries

pytestmark = pytest.mark.through_bin


def test_neither_setup_nor_the_agent_nor_a_check_reads_a_canary_and_each_runs_the_tools(loop, repo, issue):
    def probe(name):
        return f'({canaries.PROBE.format(loop.home)}) > "$XDG_CACHE_HOME/{name}"'

    loop.env |= canaries.plant(loop.home)
    key = loop.home / "conda/lib/signing-key"
    key.unlink()
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    key.write_text(f"{key.read_text()}{canaries.CANARY}\n")
    commit = "touch new && git add new && git commit -qm New && echo Done."
    loop.configure(
        sandbox={"enabled": True},
        agent={"command": ["sh", "-c", f"{probe('agent')}; {commit}"]},
        commits={"signingKey": "home/conda/lib/signing-key"},
    )
    harness = {"setup": probe("setup"), "checks": [probe("check")]}
    repo.commit("main", {".the-loop/harness-config.yaml": json.dumps(harness)})
    issue.comment("the-loop do")
    loop.poll(code=None)
    cache = loop.root / "local/scratch" / loop.slug(issue) / "cache"
    seen = {name: (cache / name).read_text().split() for name in ("setup", "agent", "check")}
    assert seen == dict.fromkeys(seen, canaries.TOOLS_SAY)
