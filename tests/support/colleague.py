"""A person at their own terminal, with real git, git-lfs and an account on the forge."""

import subprocess

from the_loop.auth.token import git_header

from tests.support.standin.git import environment


class Colleague:
    def __init__(self, folder, site, token):
        self.folder, self.site = folder, site
        folder.mkdir()
        self.env = {"HOME": str(folder)} | environment(
            (f"http.{site}/.extraHeader", git_header(token)),
            ("filter.lfs.clean", "git-lfs clean -- %f"),
            ("filter.lfs.smudge", "git-lfs smudge -- %f"),
            ("filter.lfs.process", "git-lfs filter-process"),
            ("filter.lfs.required", "true"),
            ("lfs.locksverify", "false"),
        )

    def run(self, repo, script, branch="main"):
        """The script's output, in a fresh clone with its submodules."""
        clone = f"cd $(mktemp -d -p .); git clone -q --recursive -b {branch} {self.site}/{repo}.git ."
        options = {"cwd": self.folder, "env": self.env, "capture_output": True, "text": True}
        done = subprocess.run(["sh", "-ec", f"{clone}\n{script}"], **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def push(self, repo, script, branch="main"):
        """Commit and push what the script changes. Returns the commit."""
        publish = "git add -A; git commit -qm 'A change'; git push -q origin HEAD; git rev-parse HEAD"
        return self.run(repo, f"{script}\n{publish}", branch).split()[-1]
