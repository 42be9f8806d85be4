"""An HTTP proxy that lets a sandbox reach the allowed domains, and a relay for the opened local ports."""

import base64
import io
import re
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from urllib.parse import unquote, urlsplit

REQUEST = re.compile(
    r"(?:CONNECT |(?P<method>[A-Z]+) http://)(?P<host>[\w.-]+|\[[0-9a-f:]+\])(?::(?P<port>\d{1,5}))?"
    r"(?P<path>/[!-~]*)? (?P<version>HTTP/1\.[01])",
    re.ASCII,
)
HEADER = re.compile(r"([\w-]+):[ \t]*([^\r\n\0]*)", re.ASCII)
NOT_FORWARDED = ("host", "connection", "proxy-connection", "proxy-authorization", "upgrade")
MAX_CONNECTIONS = 200


class Refusal(Exception):
    """Its arguments are the status and the explanation."""


def allows(domains: Sequence[str], host: str, port: int) -> bool:
    """An entry without a port stands for 80 and 443; `*.example.com` for every name below that one."""
    host = host.lower().removesuffix(".")
    names = (f"{host}:{port}", host) if port in (80, 443) else (f"{host}:{port}",)
    return any(
        name == entry or (entry.startswith("*.") and name.endswith(entry[1:]))
        for entry in map(str.lower, domains)
        for name in names
    )


def serve_proxy(listener: socket.socket, domains: Sequence[str]) -> None:
    def answer(client: socket.socket, reader: io.BufferedReader) -> None:
        try:
            _relay(client, reader, domains)
        except Refusal as refusal:
            status, why = refusal.args
            client.sendall(f"HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{why}\n".encode())

    _serve(listener, answer)


def serve_port(listener: socket.socket, port: int) -> None:
    """Pass each connection on to that port of this machine."""

    def answer(client: socket.socket, reader: io.BufferedReader) -> None:
        # Not by the name localhost: that may be ::1 first, where another user can take the gateway's port.
        try:
            server = socket.create_connection(("127.0.0.1", port))
        except ConnectionRefusedError:
            server = socket.create_connection(("::1", port))
        with server:
            _join(client, reader, server, None)

    _serve(listener, answer)


def _serve(listener: socket.socket, answer: Callable[[socket.socket, io.BufferedReader], None]) -> None:
    room = threading.Semaphore(MAX_CONNECTIONS)

    def attend(client: socket.socket) -> None:
        with suppress(OSError), client, client.makefile("rb") as reader:
            answer(client, reader)
        room.release()

    while room.acquire():
        try:
            threading.Thread(target=attend, args=(listener.accept()[0],), daemon=True).start()
        except OSError:
            room.release()
            time.sleep(0.1)


def _relay(client: socket.socket, reader: io.BufferedReader, domains: Sequence[str]) -> None:
    request, headers = _read_head(reader)
    method, host = request["method"], request["host"]
    port = int(request["port"] or (80 if method else 443))
    if not allows(domains, host, port):
        raise Refusal("403 Not in sandbox.allowedDomains", f"{host}:{port} is not in sandbox.allowedDomains")
    # One plain request a connection, of a known length: a second could name another host.
    length = next((value for name, value in headers if name.lower() == "content-length"), "0")
    if not re.fullmatch("[0-9]{1,15}", length) or any(n.lower() == "transfer-encoding" for n, _ in headers):
        raise Refusal("411 Length Required", "send a Content-Length, or use https")
    try:
        server, login = _connect(host, port, "http" if method else "https")
    except (OSError, ValueError) as error:
        raise Refusal("502 Bad Gateway", f"cannot reach {host}:{port}: {error}") from None
    with server:
        server.settimeout(None)
        authority = host if method and port == 80 else f"{host}:{port}"
        if method:
            target = ("" if login is None else f"http://{authority}") + (request["path"] or "/")
            kept = "".join(f"{n}: {v}\r\n" for n, v in headers if n.lower() not in NOT_FORWARDED)
            head = f"{method} {target} {request['version']}\r\nHost: {authority}\r\n{kept}{login or ''}"
            server.sendall(f"{head}Connection: close\r\n\r\n".encode("latin-1"))
        else:
            if login is not None:
                _open_tunnel(server, f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n{login}\r\n")
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        _join(client, reader, server, int(length) if method else None)


def _join(
    client: socket.socket, reader: io.BufferedReader, server: socket.socket, length: int | None
) -> None:
    """Copy both ways until the server is done. Of the client's bytes, at most `length`."""
    for end in (client, server):
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    upload = threading.Thread(target=_upload, args=(reader, server, length))
    upload.start()
    with suppress(OSError):
        while data := server.recv(65536):
            client.sendall(data)
    with suppress(OSError):
        client.shutdown(socket.SHUT_RDWR)
    upload.join()


def _read_head(reader: io.BufferedReader) -> tuple[re.Match[str], list[tuple[str, str]]]:
    lines = (reader.readline(16384).decode("latin-1").rstrip("\r\n") for _ in range(100))
    headers: list[tuple[str, str]] = []
    if request := REQUEST.fullmatch(next(lines)):
        for line in lines:
            if not line:
                return request, headers
            if not (header := HEADER.fullmatch(line)):
                break
            headers.append((header[1], header[2]))
    raise Refusal("400 Bad Request", "this is a proxy: send CONNECT, or a whole http:// URL")


def _connect(host: str, port: int, scheme: str) -> tuple[socket.socket, str | None]:
    """A connection to the host; or else to this machine's own proxy, with the header that logs in to it."""
    from urllib.request import getproxies, proxy_bypass

    address = getproxies().get(scheme)
    if not address or proxy_bypass(f"{host}:{port}"):
        return socket.create_connection((host.strip("[]"), port), 30), None
    url = urlsplit(address if "://" in address else f"http://{address}")
    if url.scheme != "http":
        raise ValueError(f"{scheme}_proxy must be an http:// address")
    login = base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
    header = f"Proxy-Authorization: Basic {login}\r\n" if url.username else ""
    return socket.create_connection((url.hostname, url.port or 80), 30), header


def _open_tunnel(upstream: socket.socket, request: str) -> None:
    """Until this succeeds, the upstream proxy would take the client's bytes for another request."""
    upstream.sendall(request.encode())
    head = b""
    while not head.endswith(b"\r\n\r\n") and len(head) < 16384 and (byte := upstream.recv(1)):
        head += byte
    if not re.match(rb"HTTP/1\.[01] 2", head):
        status = head.partition(b"\r\n")[0].decode("latin-1")
        raise Refusal("502 Bad Gateway", f"this machine's proxy answered: {status}")


def _upload(reader: io.BufferedReader, server: socket.socket, length: int | None) -> None:
    left = 1 << 62 if length is None else length
    with suppress(OSError):
        while left and (data := reader.read1(min(left, 65536))):
            server.sendall(data)
            left -= len(data)
    if left:  # also after a reset, or the server would keep a killed client's locks
        with suppress(OSError):
            server.shutdown(socket.SHUT_WR)
