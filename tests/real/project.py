"""A private repository on a real Gitea, an issue in it, a sandboxed loop, and a colleague with a terminal."""

import json
import subprocess
import sys
from pathlib import Path

from tests.real.gitea import BOT, PASSWORD, GiteaWorld
from tests.support.colleague import Colleague
from tests.support.loop import AGENT, LABEL, Loop

BRANCH = "the-loop/issue-1"


class Project:
    def __init__(self, hub, folder, title="A task", body=""):
        self.hub, self.world = hub, GiteaWorld(hub, folder, writers=[BOT])
        self.issue = self.world.issue(title, body, "alice", [LABEL])
        self.colleague = Colleague(folder / "colleague", hub.site, hub.token)
        self.loop = Loop(folder / "loop", hub, forge={"kind": "gitea", "apiUrl": hub.url})
        self.loop.configure(agent={"command": AGENT}, sandbox={"enabled": True}, polling={"maxRetries": 1})
        del self.loop.env["GH_TOKEN"]
        self.loop.env["GITEA_TOKEN"] = hub.bot_token

    def close(self):
        self.loop.close()

    def add_library(self, name):
        """Another private repository, which the loop may read."""
        self.hub.call("alice", "POST", "/orgs/octo/repos", name=name, private=True, auto_init=True)
        self.hub.call("alice", "PUT", f"/repos/octo/{name}/collaborators/{BOT}", permission="read")

    def comment(self, text):
        """Returns the loop's replies to it."""
        number = self.world.comment(self.issue, text, "alice")
        self.loop.poll(code=None)
        later = [each["body"] for each in self.world.thread(self.issue) if each["id"] > number]
        return "\n".join(
            body.partition("\n")[2] for body in later if not body.startswith("<!-- the-loop:status")
        )

    def say(self, script):
        """Have the scripted agent run it."""
        return self.comment(f"the-loop do\n$ {script}")

    @property
    def branches(self):
        return self.colleague.run("octo/repo", "git ls-remote --heads origin | cut -d/ -f3-").split()

    def protect(self, branch):
        """Only signed commits may go there. The rule is for the loop's branches too."""
        for name in (branch, "the-loop/*"):
            rule = {"rule_name": name, "require_signed_commits": True, "enable_push": name != branch}
            self.world.call("alice", "POST", "/branch_protections", **rule)

    def give_signing_key(self):
        """As the manual says: a key outside the sandbox, which the loop's account has verified."""
        key = self.loop.folder / "signing-key"
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        added = self.hub.call(
            BOT, "POST", "/user/keys", title=str(key)[-50:], key=key.with_suffix(".pub").read_text()
        )
        challenge = self.hub.send("GET", "/api/v1/user/gpg_key_token", auth=(BOT, PASSWORD)).content
        sign = ["ssh-keygen", "-q", "-Y", "sign", "-n", "gitea", "-f", key]
        proof = {
            "signature": subprocess.check_output(sign, input=challenge),
            "fingerprint": added["fingerprint"],
        }
        self.hub.form(BOT, "/user/settings/keys", type="verify_ssh", title="none", content="none", **proof)
        self.loop.configure(commits={"signingKey": str(key)})

    def verified(self):
        """For each commit of the pull request, whether the forge accepts its signature."""
        commits = self.world.call("alice", "GET", f"/pulls/{self.issue.number + 1}/commits")
        return [each["commit"]["verification"]["verified"] for each in commits]

    def use_pre_commit(self, branch="main", checks=()):
        """A hook that refuses `breakpoint()`, installed by `setup`. Its tools are those of these tests."""
        hook = {
            "id": "no-breakpoint",
            "name": "no breakpoint",
            "language": "pygrep",
            "entry": r"breakpoint\(",
        }
        hooks = json.dumps({"repos": [{"repo": "local", "hooks": [hook | {"types": ["python"]}]}]})
        self.colleague.push("octo/repo", f"printf %s '{hooks}' > .pre-commit-config.yaml", branch)
        harness = json.dumps({"setup": "pre-commit install", "checks": checks})
        self.colleague.push("octo/repo", f"mkdir .the-loop; echo '{harness}' > .the-loop/harness-config.yaml")
        self.loop.env["PATH"] = f"{Path(sys.executable).parent}:{self.loop.env['PATH']}"
