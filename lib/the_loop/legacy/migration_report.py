"""Tracks whether each old key was moved or dropped, for the migration's report."""

from collections.abc import Iterator
from typing import Any, Literal

from the_loop.base.structs import Json, OutputStruct
from the_loop.config.load import PEER_KEYS, RETIRED_KEYS
from the_loop.config.settings import CONFIG_VERSION
from the_loop.text.keywords import Command

Key = tuple[str, ...]

# Keys that are never split into subkeys. If split, a malformed one would get a more permissive default.
_VALUES = {
    "mode",
    "workItems",
    "enabled",
    "autoExecuteLabel",
    "autoExecuteLabels",
    "defaultHarness",
    *Command,
}
_DROPPED = {
    "polling.stateFile": "Seen comments are adopted from poll-state.json under `state.root`.",
    "polling.enabled polling.intervalSeconds": "Cron or `the-loop watch --interval` sets the pace.",
    "polling.ci routing.ci": "Failed checks always reach the agent, `polling.maxRetries` times at most.",
    "routing.control": "An item always needs a command from an authorized user, and the commands are fixed.",
    "routing.reactions routing.announce": "There is always one reaction, and one status comment.",
    "routing.mergeOnApproval": "The toolkit never merges.",
    "routing.tmux routing.webTerminal routing.interaction": "Turns are headless; use `the-loop attach`.",
    "routing.workspace routing.spawnWorkdir routing.registryDir eventLog": "This is under `state.root` now.",
    "routing.harnessArgs routing.harnessTrust routing.harnessPlugins": "The toolkit sets these itself.",
    "routing.promptTemplate routing.spawnPromptTemplate": "The prompts differ; see `agent.templates`.",
    "routing.graph graphs hooks reviews": "See `graph.file`, and each repository's harness-config.yaml.",
    "critics": "A critic is an entry of `agent.others`.",
    "env.file": "No such file is read. Export the variables, or set `forge.tokenFile`.",
    "integrations.github": "The API is called directly, with the token that `forge` names.",
    "webhooks service": "`the-loop serve` takes options of its own.",
    "channels gateway integrations": "There is no Slack or Jira.",
}
_REASONS = {tuple(key.split(".")): why for keys, why in _DROPPED.items() for key in keys.split()}


class Change(OutputStruct, frozen=True):
    key: str
    action: Literal["moved", "dropped", "narrowed"]
    to: str | None = None
    why: str = ""


def _leaves(data: Json, above: Key = ()) -> Iterator[tuple[Key, Any]]:
    for name, value in data.items():
        if isinstance(value, dict) and name not in _VALUES:
            yield from _leaves(value, (*above, name))
        else:
            yield (*above, name), value


class Draft:
    def __init__(self, data: Json) -> None:
        self.changes: list[Change] = []
        self._left = dict(_leaves(data))
        self._new: Json = {"version": CONFIG_VERSION}
        self._origins: dict[Key, Key] = {}
        self._locked = False

    def _take(self, name: str, default: Any = None) -> Any:
        return self._left.pop(tuple(name.split(".")), default)

    def _take_list(self, name: str) -> list[Any]:
        if isinstance(value := self._take(name) or [], list):
            return value
        self._drop(name, "It is not a list, so it counted as empty.")
        return []

    def _name(self, name: str) -> str:
        return ".".join(self._origins.get(tuple(name.split(".")), (name,)))

    def _set(self, key: Key, value: Any) -> None:
        section = self._new
        for name in key[:-1]:
            section = section.setdefault(name, {})
        section[key[-1]] = value

    def _put(self, old: str, new: str, value: Any, why: str = "") -> None:
        self._set(tuple(new.split(".")), value)
        if self._name(old) != new or why:
            self.changes.append(Change(self._name(old), "moved", new, why))

    def _drop(self, name: str, why: str) -> None:
        self.changes.append(Change(self._name(name), "dropped", why=why))

    def _lock(self, name: str, why: str) -> None:
        self._locked = True
        why += " So the scope is `locked`, and nothing new starts until you change that."
        self.changes.append(Change(self._name(name), "narrowed", "instance.scope.mode", why))

    def _rest(self, keep: bool) -> None:
        for key, value in self._left.items():
            name = ".".join(key)
            why = next((_REASONS[key[:depth]] for depth in (2, 1) if key[:depth] in _REASONS), None)
            if keep and not (why or name in RETIRED_KEYS or name in PEER_KEYS):
                self._set(key, value)
            else:
                self._drop(name, why or "Nothing here corresponds to it.")
