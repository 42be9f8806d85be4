"""Learn the login from the agent's own program.

It is started outside the sandbox, with no tools and far from the checkout, and asks a model that is really
us. So it reads its keychain, runs its helpers and renews its tokens as it always does, at no cost.
"""

import os
import queue
import secrets
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from the_loop.agents.common import event
from the_loop.agents.protocol import Agent, Login, ModelRequest, Request
from the_loop.base.errors import LoopError
from the_loop.model.ending import Ending

PATIENCE_SECONDS = 180  # a helper may wait for a person to sign in


def login_headers(login: Login, request: ModelRequest) -> dict[str, str]:
    return {name: request.headers[name] for name in map(str.lower, login.headers) if name in request.headers}


def take_sample(agent: Agent, login: Login, refused: Mapping[str, str] | None = None) -> ModelRequest:
    """Its first request. One with the `refused` headers is refused again, so that it renews them."""
    prefix, results, ended = f"/{secrets.token_hex(16)}", queue.Queue[ModelRequest | str](), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self) -> None:
            self.send_error(426 if "Upgrade" in self.headers else 404)  # so Codex gives up on WebSockets

        def do_POST(self) -> None:
            if not (self.path.startswith(f"{prefix}/") and _is_ours(self.connection)):
                self.send_error(404)
                return
            body = event(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(errors="replace"))
            path, _, query = self.path.removeprefix(prefix).partition("?")
            headers = {name.lower(): value for name, value in self.headers.items()}
            request = ModelRequest(
                path, query, headers, body.get("model", "") if isinstance(body, dict) else ""
            )
            if login_headers(login, request) == refused:
                self.send_error(401)
                return
            results.put(request)
            ended.wait()  # any answer might be remembered as the account's
            self.close_connection = True

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        run, pipe = login.sample(f"http://127.0.0.1:{server.server_port}{prefix}"), subprocess.PIPE
        env = {**os.environ, **run.env}
        direct = ",".join(filter(None, (env.get("no_proxy") or env.get("NO_PROXY"), "127.0.0.1")))
        env = {name: value for name, value in env.items() if name in run.env or name not in login.variables}
        env |= {"no_proxy": direct, "NO_PROXY": direct}
        try:
            process = subprocess.Popen(run.argv, stdin=pipe, stdout=pipe, stderr=pipe, env=env)
        except OSError as error:
            advice = "install it, or give its full path in agent.command"
            raise LoopError(f"{run.argv[0]} cannot be run ({error.strerror}): {advice}") from None

        def wait() -> None:
            out, err = (each.decode(errors="replace") for each in process.communicate(run.stdin.encode()))
            results.put(_complaint(agent, process.returncode, out, err))
            ended.set()

        threading.Thread(target=wait, daemon=True).start()
        try:
            result = results.get(timeout=PATIENCE_SECONDS)
        except queue.Empty:
            result = f"{run.argv[0]} did not log in within {PATIENCE_SECONDS} seconds."
        process.terminate()
        server.shutdown()
    if isinstance(result, str):
        raise LoopError(result)
    return result


def _is_ours(connection: socket.socket) -> bool:
    """Other users can see the address in Codex's arguments, and could send their own login."""
    if sys.platform != "linux":
        return True
    ends = [
        f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"
        for host, port in (connection.getpeername(), connection.getsockname())
    ]
    rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
    established = "01"  # a closed socket is listed as root's
    return any(row[1:4] == [*ends, established] and row[7] == str(os.geteuid()) for row in rows)


def _complaint(agent: Agent, exit_code: int, out: str, err: str) -> str:
    listener = agent.listener(Request(""))
    for line in out.split("\n"):
        listener.read_line(line)
    if (answer := listener.answer(exit_code, err)).ending is Ending.ANSWERED:
        return (
            "The agent's program ignored the address that it was given for its model. Name a gateway in the "
            "agent's own settings, and not in a wrapper or in managed settings."
        )
    return answer.text
