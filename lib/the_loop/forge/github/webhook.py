"""Which item a GitHub webhook is about. Nothing else in it is used."""

import hmac
from collections.abc import Mapping
from urllib.parse import unquote_to_bytes

import msgspec

from the_loop.forge.github.wire import Wire
from the_loop.forge.protocol import Refused
from the_loop.rules.refs import Ref


class Numbered(Wire, frozen=True):
    number: int


class Run(Wire, frozen=True):
    pull_requests: tuple[Numbered | None, ...] = ()


class Named(Wire, frozen=True):
    full_name: str


class Payload(Wire, frozen=True):
    repository: Named | None = None
    issue: Numbered | None = None
    pull_request: Numbered | None = None
    check_run: Run = Run()
    check_suite: Run = Run()


def doorbell(headers: Mapping[str, str], body: bytes, secret: str) -> Ref | None:
    given = next((value for name, value in headers.items() if name.lower() == "x-hub-signature-256"), "")
    expected = f"sha256={hmac.new(secret.encode(), body, 'sha256').hexdigest()}"
    if not (secret and given.isascii() and hmac.compare_digest(given, expected)):
        raise Refused("the webhook's signature is missing or wrong; both sides need the same secret")
    if body.startswith(b"payload="):  # a form, which is GitHub's default
        body = unquote_to_bytes(body.removeprefix(b"payload=").replace(b"+", b" "))
    try:
        event = msgspec.json.decode(body, type=Payload)
        pulls = (*event.check_run.pull_requests, *event.check_suite.pull_requests)
        item = next(filter(None, (event.issue, event.pull_request, *pulls)), None)
        return (
            Ref.of("github", event.repository.full_name, item.number) if event.repository and item else None
        )
    except (ValueError, RecursionError):
        raise Refused("the webhook's body is not one of GitHub's events") from None
