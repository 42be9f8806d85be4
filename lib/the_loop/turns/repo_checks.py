"""The repository's own commands, run in the sandbox on exactly the files of one commit."""

from collections.abc import Callable

from msgspec.structs import replace

from the_loop.git.branch import Branch
from the_loop.model.record import Verification
from the_loop.sandbox.run import Finished, run_confined
from the_loop.text.sanitize_outgoing import code
from the_loop.workflow.gates import Problem

LONGEST_OUTPUT = 8000


class Checks:
    def __init__(self, branch: Branch, should_stop: Callable[[], bool]) -> None:
        self.verification: Verification | None = None  # from the last call of `verify`
        self._branch, self._should_stop = branch, should_stop
        self._hidden: list[str] = []  # the ignored files that the last run went without

    def run(self, command: str, stdin: str = "") -> Finished:
        """Call it inside `Branch.clean_checkout`."""
        return run_confined(
            replace(self._branch.checkout.space, repo=self._branch.harness),
            ["/bin/sh", "-ec", command],
            stdin=stdin,
            network="allowed",
            with_services=True,
            launched=True,
            should_stop=self._should_stop,
        )

    def verify(self, sha: str) -> Problem | None:
        """Run the `checks`. If they pass, see whether the changed tests fail without the change."""
        if failure := self._first_failure(sha):
            command, done = failure
            self.verification = Verification(sha, passed=False)
            how = done.cut_short or f"exit {done.exit_code}"
            output = (done.stdout + done.stderr)[-LONGEST_OUTPUT:]
            return Problem(f"{command} failed ({how})", output + _about_ignored(self._hidden))
        self.verification = Verification(sha, True, self._fails_without_change(sha))
        return None

    def _first_failure(self, sha: str) -> tuple[str, Finished] | None:
        failure = None
        with self._branch.clean_checkout(sha) as self._hidden:
            for command in self._branch.harness.checks:
                if (done := self.run(command)).exit_code or done.cut_short:
                    failure = command, done
                    break
        return failure

    def _fails_without_change(self, sha: str) -> bool | None:
        """None unless the change touches both tests and other files, and the checks come to an end."""
        branch, harness = self._branch, self._branch.harness
        base = branch.mirror.fork_point(branch.tips().base, sha)
        documents = f":(exclude,literal){harness.spec_dir}"
        # As in .gitignore, a glob without a slash matches at any depth.
        patterns = [f":(glob){glob if '/' in glob else f'**/{glob}'}" for glob in harness.tests]
        tests = branch.mirror.changes(base, sha, *patterns, documents) if patterns else []
        if not 0 < len(tests) < len(branch.mirror.changes(base, sha, documents)):
            return None
        entries = [f"{file.mode} {file.blob}\t{file.path}" for file in tests]
        failure = self._first_failure(branch.writer.with_entries(base, entries, "Only the changed tests"))
        return None if failure and failure[1].cut_short else failure is not None


def _about_ignored(paths: list[str]) -> str:
    """`git status` would not show the agent that it has forgotten one of these."""
    names = ", ".join(code(path[:200]) for path in paths[:20]) + (", and more" if paths[20:] else "")
    return names and f"\nThe check ran without these, which .gitignore keeps out of the commit: {names}"
