"""What a gate goes by: the commit in the cache, and commands run in the sandbox. Never the agent's word."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import msgspec
from msgspec.structs import replace

from the_loop.base.structs import decode, encode
from the_loop.config.repo_config import HookAnswer, HookRequest
from the_loop.git.branch import Branch
from the_loop.text.sanitize_incoming import digest
from the_loop.turns.repo_checks import LONGEST_OUTPUT, Checks
from the_loop.workflow.gates import LONGEST_ARTIFACT, Problem, artifacts_digest, artifacts_of
from the_loop.workflow.interpreter import Interpreter
from the_loop.workflow.messages import LOG_FILE
from the_loop.workflow.phase_prompt import spec_folder


class Commit:
    def __init__(self, branch: Branch, sha: str, interpreter: Interpreter, checks: Checks) -> None:
        self.sha = sha
        self.spec = spec_folder(branch.harness, branch.checkout.space.ref)
        self.findings: Sequence[str] | None = None
        self._branch, self._walk, self._checks = branch, interpreter, checks

    def read(self, name: str) -> str | None:
        data = self._branch.mirror.file(self.sha, f"{self.spec}/{name}")
        return None if data is None else data[:LONGEST_ARTIFACT].decode("utf-8-sig", "replace")

    @cached_property
    def _changed(self) -> list[str]:
        cache = self._branch.mirror
        return [
            file.path
            for file in cache.changes(cache.fork_point(self._branch.tips().base, self.sha), self.sha)
        ]

    def has_changes(self) -> bool:
        return any(not name.startswith(f"{self.spec}/") for name in self._changed)

    def digest(self, node: str) -> str:
        """Of what a person is shown there: the artifacts that the gate names, else everything."""
        interpreter = self._walk
        if interpreter.graph.nodes[node].approves:
            return artifacts_digest(interpreter.graph, node, interpreter.position.skipped, self.read)
        return self.files

    @cached_property
    def files(self) -> str:
        """A digest of every file but our own log."""
        files = self._branch.mirror.git("ls-tree", "-r", "-z", self.sha).split("\0")
        return digest("\0".join(file for file in files if not file.endswith(f"\t{self.spec}/{LOG_FILE}")))

    def links(self, item_url: str) -> list[str]:
        """To what there is to read at the node: its artifacts, or for the whole change all of them."""
        interpreter, site = self._walk, item_url.rsplit("/", 2)[0]
        whole = interpreter.node.actor == "human" and not interpreter.node.approves
        nodes = interpreter.graph.nodes if whole else [interpreter.position.node]
        choices = (
            each
            for node in nodes
            for each in artifacts_of(interpreter.graph, node, interpreter.position.skipped)
        )
        files = dict.fromkeys([*(file for each in choices for file in each), *[LOG_FILE] * whole])
        return [f"[{file}]({site}/blob/{self.sha}/{self.spec}/{file})" for file in files if self.read(file)]

    def run_checks(self) -> Problem | None:
        commands, interpreter = self._branch.harness.checks, self._walk
        if commands and interpreter.position.checked != self.files:
            if problem := self._checks.verify(self.sha):
                interpreter.note("checks", f"FAILED at {self.sha[:12]}: {problem.summary}")
                return problem
            interpreter.note("checks", f"passed at {self.sha[:12]}: {'; '.join(commands)}")
            interpreter.position = replace(interpreter.position, checked=self.files)
        words = {word.removeprefix("./") for command in commands for word in command.split()}
        words |= {"Makefile"} if "make" in words else set()
        edited = ", ".join(name for name in self._changed if name in words)
        doubt = f"The change edits a file that a check names: {edited}" if edited else ""
        doubt = doubt if commands else "The repository names no check commands, so none ran."
        if doubt and all(entry.text != doubt for entry in interpreter.position.log):
            interpreter.note("deviation", doubt)
        return None

    def run_hooks(self, stage: Literal["entry", "exit"]) -> tuple[Problem | None, str]:
        """The repository's own, for the node. Returns the first problem, and what the hooks had to say."""
        node, said = self._walk.position.node, []
        hooks = self._branch.harness.hooks.get(node)
        request = encode(HookRequest(self._branch.checkout.space.ref, node, stage, self.spec)).decode()
        for command in getattr(hooks, stage, ()):
            with self._branch.showing(self.sha):
                done = self._checks.run(command, request + "\n")
            try:
                answer = decode(done.stdout.strip() or '{"ok": true}', HookAnswer)
            except msgspec.DecodeError as error:
                answer = HookAnswer(False, f"It did not print a hook's answer ({error}):\n{done.stdout}")
            if done.exit_code or done.cut_short or not answer.ok:
                output = f"{answer.message}\n{done.stderr}".strip()[-LONGEST_OUTPUT:]
                return Problem(f"the {stage} hook {command} said no", output), ""
            said.append(answer.message[-LONGEST_OUTPUT:])
        return None, "\n\n".join(filter(None, said))
