"""An instance whose commands run under `launcher.py`, and what must hold of it whatever has gone wrong."""

import json
import os
import re
import socket
import threading
from contextlib import suppress

import psutil

from tests.support import fork_server
from tests.support.loop import Loop, eventually

LONG = os.environ.get("THE_LOOP_TESTS") == "long"
WORD = re.compile(r"\[say-\d+\]")
INPUT = re.compile(r"(?m)^## (?:New for this turn|Your last turn was interrupted)$")


class Command(threading.Thread):
    def __init__(self, machine, argv):
        super().__init__(daemon=True)
        self.machine, self.argv, self.output = machine, argv, ""
        self.line, theirs = socket.socketpair()
        with theirs:
            fork_server.fork(machine.launcher, theirs.fileno())
        self.lines = self.line.makefile(encoding="utf-8")
        self.process = psutil.Process(int(self.lines.readline()))
        order = {"argv": argv, "env": machine.env, "root": f"{machine.root}/", "clock": str(machine.clock)}
        order |= {"build": machine.build, "log_bytes": machine.log_bytes, "slow": machine.slow}
        self.line.sendall(json.dumps(order).encode() + b"\n")
        machine.commands.append(self)
        self.start()

    def run(self):
        machine = self.machine
        with self.line, self.lines, suppress(ConnectionError):
            for text in self.lines:
                if not text.startswith("@"):
                    self.output += text
                    continue
                event, subject = json.loads(text[1:])
                if event == "detach":
                    machine.detached.append(subject)
                else:
                    machine.on_event(self, event, subject)
                self.line.sendall(b"f" if machine.disk_is_full else b".")

    def kill(self):
        with suppress(psutil.NoSuchProcess):
            self.process.kill()

    def wait(self):
        self.join(240)
        assert not self.is_alive(), f"{self.argv} hangs"
        assert "Traceback" not in self.output, self.output
        self.machine.commands.remove(self)
        return self.output


class Machine(Loop):
    def __init__(self, launcher, folder, hub, **settings):
        super().__init__(folder, hub, **settings)
        self.launcher, self.hub = launcher, hub
        self.commands, self.detached = [], []
        self.on_event = lambda command, event, subject: None
        self.disk_is_full, self.build, self.log_bytes = False, "", 2**24
        self.slow = ""  # a pattern of the requests that the forge will never finish answering
        self.clock, self.ahead = folder / "clock", 0
        self.jump(0)

    def jump(self, seconds):
        """Move this machine's clock alone. It is kept in a link, which is read and replaced in one step."""
        self.ahead += seconds
        (self.folder / "clock.new").symlink_to(str(self.ahead))
        os.replace(self.folder / "clock.new", self.clock)

    def let_pass(self, seconds):
        self.hub.advance(seconds)
        self.jump(seconds)

    def launch(self, *argv):
        return Command(self, argv)

    def start_turns(self):
        return [self.launch(*self.detached.pop(0)) for _ in range(len(self.detached))]

    def cycle(self):
        """`poll-once`, then each turn that it asked for. True if there was nothing to do."""
        output = self.launch("poll-once").wait()
        while self.detached:
            self.launch(*self.detached.pop(0)).wait()
        summary = json.loads(output.partition("\n")[0]) if output.startswith("{") else None
        work = ("alreadyRunning", "events", "backlog", "actions", "writes", "errors")
        return summary is not None and not any(map(summary.get, work))

    def recover(self):
        for _ in range(12):
            self.let_pass(70)  # past a write in flight and a secondary rate limit
            if self.cycle():
                return
        raise AssertionError(f"it never comes to rest: {self.launch('poll-once').wait()}")

    def heard(self):
        """By ref and then by turn, the words that were the turn's input. Only a continued turn repeats."""
        heard = {}
        for turn in self.turns():
            if "## Before this turn ends" in turn["prompt"]:
                continue
            turns = heard.setdefault(turn["ref"], {})
            words = WORD.findall("".join(INPUT.split(turn["prompt"])[1:]))
            if turn["turn_id"] in turns:
                assert "was interrupted" in turn["prompt"], "a turn's input was presented as new twice"
                assert words == turns[turn["turn_id"]]
            turns[turn["turn_id"]] = words
        return heard

    def survivors(self):
        inside = f"{self.folder}/"
        return [
            each
            for each in psutil.process_iter(["cwd", "name"])
            if (each.info["cwd"] or "").startswith(inside)
        ]

    def assert_at_rest(self):
        eventually(lambda: not self.survivors(), 20)
        assert not [*self.root.glob("local/outbox/*.json"), *self.root.glob("local/parked/*.json")]

    def close(self):
        for command in self.commands:
            command.kill()


def assert_no_post_is_doubled(item):
    markers = [
        each.body.partition("\n")[0] for each in item.comments if each.body.startswith("<!-- the-loop:")
    ]
    assert len(markers) == len(set(markers)), item.comments
