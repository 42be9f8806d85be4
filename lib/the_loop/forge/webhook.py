"""Which item a webhook is about. Nothing else in it is used. Gitea signs and words its own as GitHub does."""

import hmac
from collections.abc import Mapping
from urllib.parse import unquote_to_bytes

import msgspec

from the_loop.forge.protocol import Refused
from the_loop.forge.wire import Wire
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


def doorbell(kind: str, headers: Mapping[str, str], body: bytes, secret: str) -> Ref | None:
    given = next((value for name, value in headers.items() if name.lower() == "x-hub-signature-256"), "")
    # Of a form, which is GitHub's default, GitHub signs the whole and Gitea the payload.
    is_form = body.startswith(b"payload=")
    payload = unquote_to_bytes(body.removeprefix(b"payload=").replace(b"+", b" ")) if is_form else body
    expected = (f"sha256={hmac.new(secret.encode(), each, 'sha256').hexdigest()}" for each in (body, payload))
    if not (secret and given.isascii() and any(hmac.compare_digest(given, each) for each in expected)):
        raise Refused("the webhook's signature is missing or wrong; both sides need the same secret")
    try:
        event = msgspec.json.decode(payload, type=Payload)
        pulls = (*event.check_run.pull_requests, *event.check_suite.pull_requests)
        item = next(filter(None, (event.issue, event.pull_request, *pulls)), None)
        return Ref.of(kind, event.repository.full_name, item.number) if event.repository and item else None
    except (ValueError, RecursionError):
        raise Refused("the webhook's body is not one of the forge's events") from None
