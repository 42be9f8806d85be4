"""Requests and responses as they cross the wire."""

import json
import time
from collections.abc import Generator
from dataclasses import dataclass, field
from email.message import Message


@dataclass(eq=False)
class Request:
    """One exchange, as `hub.requests` keeps it. The bodies of git's requests are counted but not kept."""

    method: str
    path: str
    query: dict
    status: int | None = None  # None until it is answered, and if the connection is dropped
    charged: bool = False
    target: str = field(default="", repr=False)  # the path and the query, as they were sent
    headers: Message = field(default_factory=Message, repr=False)
    body: bytes = field(default=b"", repr=False)
    response_headers: dict = field(default_factory=dict, repr=False)
    response_body: bytes = field(default=b"", repr=False)
    bytes_received: int = field(default=0, repr=False)
    bytes_sent: int = field(default=0, repr=False)
    route: str | None = field(default=None, repr=False)  # the path as GitHub's description spells it
    at: float = field(default_factory=time.monotonic, repr=False)

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    stream: Generator | None = None  # in place of the body
    drip: str | None = None  # "headers" or "body": that part comes a byte at a time, and never ends


def reply(value, status=200, headers=None):
    body = json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
    return Response(status, body, {"Content-Type": "application/json; charset=utf-8", **(headers or {})})


class Refusal(Exception):
    """Ends a request with one of GitHub's error documents."""

    def __init__(self, status, message, headers=None, **more):
        document = {"message": message, **more, "documentation_url": "https://docs.github.com/rest"}
        self.response = reply({**document, "status": str(status)}, status, headers)


def found(thing):
    if thing is None:
        raise Refusal(404, "Not Found")
    return thing


def invalid(resource, code="custom", **details):
    return Refusal(422, "Validation Failed", errors=[{"resource": resource, "code": code, **details}])
