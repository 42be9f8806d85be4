"""The gateway's process: a server on loopback, under a path that only its sandbox is told."""

import json
import os
import re
import secrets
import signal
import sys
import threading
from contextlib import suppress
from http.client import HTTPException, HTTPResponse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import msgspec

from the_loop.agents.account_faults import remedy
from the_loop.agents.gateway.answers import pieces
from the_loop.agents.gateway.meter import Budget, Meter
from the_loop.agents.gateway.request_guard import refusal
from the_loop.agents.gateway.upstream import Upstream
from the_loop.agents.registry import adapter
from the_loop.base.errors import LoopError
from the_loop.config.settings import AgentSpec

BODY_LIMIT = 64_000_000
# Of a request: those of one connection, and those that could name another path or method.
_NOT_SENT = re.compile(
    r"host|connection|keep-alive|te|upgrade|expect|cookie|accept-encoding|(transfer|content)-encoding"
    r"|content-length|proxy-.*|x-(forwarded|original|rewrite|amz|goog)-.*|.*method.*"
)
_NOT_RETURNED = re.compile(r"connection|keep-alive|transfer-encoding|content-length|set-cookie|location")


def main() -> None:
    spec, home, budget = msgspec.json.decode(sys.stdin.readline(), type=tuple[AgentSpec, str, Budget])
    threading.Thread(target=_end_with_stdin, daemon=True).start()
    agent, prefix = adapter(spec), f"/{secrets.token_hex(16)}"
    try:
        login = agent.login(os.environ)
        assert login
        upstream = Upstream(agent, login)
    except LoopError as error:
        advice = remedy(str(error)) or ""
        sys.exit(f"{str(error).removesuffix(advice).strip()}\n{advice}")
    handler = _handler(prefix, login.paths(upstream.sample), upstream, Meter(budget, login.least_price))
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    env = login.point_at(f"http://127.0.0.1:{server.server_port}{prefix}", upstream.sample, Path(home))
    print(json.dumps({"port": server.server_port, "env": env}), flush=True)
    server.serve_forever()


def _end_with_stdin() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGTERM)  # the watchdog gave us a group of our own


def _handler(prefix: str, paths: str, upstream: Upstream, meter: Meter) -> type[BaseHTTPRequestHandler]:
    # Each request is held in memory, outside the sandbox's limits, and takes many times its size to parse.
    room, parsing = threading.Semaphore(16), threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            self.close_connection = True
            with room, suppress(OSError, HTTPException):
                self._pass_on()

        def _pass_on(self) -> None:
            path, length = self.path.partition("?")[0], self.headers.get("Content-Length", "")
            if not secrets.compare_digest(path[: len(prefix)].encode(), prefix.encode()):
                self._refuse(404, "no such path")
                return
            if not re.fullmatch("[0-9]{1,15}", length) or int(length) > BODY_LIMIT:
                self._refuse(413, f"a request needs a Content-Length of at most {BODY_LIMIT}")
                return
            path, body = path.removeprefix(prefix), self.rfile.read(int(length))
            if not re.fullmatch(paths, path, re.ASCII) or ".." in unquote(path):
                self._refuse(404, "only requests to the model are passed on")
                return
            with parsing:
                why = refusal(body)
            if why or not meter.admits():
                why = why or "the item's budget is spent"
                self._refuse(400, f"the request was not passed on, since {why}")
                return
            headers = {k.lower(): v for k, v in self.headers.items() if not _NOT_SENT.fullmatch(k.lower())}
            try:
                response, sent_secrets = upstream.send(path, headers, body)
            except LoopError as error:
                self._refuse(401, str(error))
                return
            except (OSError, HTTPException, ValueError) as error:
                self._refuse(502, f"connection failed: {getattr(error, 'reason', type(error).__name__)}")
                return
            with response:
                self._return(response, sent_secrets)

        def _return(self, response: HTTPResponse, sent_secrets: list[str]) -> None:
            self.send_response_only(response.status)
            for name, value in response.headers.items():
                if not _NOT_RETURNED.fullmatch(name.lower()) and not any(s in value for s in sent_secrets):
                    self.send_header(name, value)
            self.send_header("Connection", "close")
            self.send_header("Transfer-Encoding", "chunked")  # so that an answer that breaks off is seen to
            count = meter.follower()
            # An answer is read to its end even if the client has left, since that is where its cost is told.
            with suppress(OSError):
                self.end_headers()
            for piece, event in pieces(response, sent_secrets, is_error=response.status >= 300):
                count(event)
                self._chunk(piece)
            if not response.length:  # what is still owed of a Content-Length
                self._chunk(b"")

        def _chunk(self, data: bytes) -> None:
            with suppress(OSError):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

        def _refuse(self, status: int, why: str) -> None:
            error = {"type": "api_error", "message": f"the-loop's gateway: {why}"}
            body = json.dumps({"type": "error", "error": error}).encode()
            self.send_response_only(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self) -> None:
            self.close_connection = True
            self._refuse(404, "only requests to the model are passed on")

        def log_message(self, *_: object) -> None:
            pass

    return Handler
