"""Send a request to the model's provider, with the login; and renew a login that it refuses."""

import ssl
import threading
import time
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from http.client import HTTPResponse
from urllib.parse import urlsplit

import certifi

from the_loop.agents.gateway.sample import login_headers, take_sample
from the_loop.agents.protocol import Agent, Login, ModelRequest
from the_loop.base.errors import LoopError

RENEW_SECONDS = 60  # between two renewals
SILENCE_SECONDS = 900  # after which a hung request gives up its slot


class Upstream:
    def __init__(self, agent: Agent, login: Login) -> None:
        self._agent, self._login = agent, login
        self._lock, self._renewed_at = threading.Lock(), -float("inf")
        self._use(take_sample(agent, login))
        address = login.upstream(self.sample, self.sample.path)
        # Without the usual handlers, it follows no redirect and raises for no status.
        self._opener = urllib.request.OpenerDirector()
        if urlsplit(address).hostname not in ("localhost", "127.0.0.1", "::1"):
            self._opener.add_handler(urllib.request.ProxyHandler())
        self._opener.add_handler(urllib.request.UnknownHandler())
        self._opener.add_handler(urllib.request.HTTPHandler())
        if address.startswith("https:"):
            self._opener.add_handler(urllib.request.HTTPSHandler(context=_tls(login)))

    def _use(self, sample: ModelRequest) -> None:
        signer = None
        if sample.aws_scope:
            from the_loop.agents.gateway.aws_signature import AwsSigner

            signer = AwsSigner(self._login.aws(), *sample.aws_scope)
        self.sample, self._signer = sample, signer

    def send(self, path: str, headers: Mapping[str, str], body: bytes) -> tuple[HTTPResponse, list[str]]:
        """The response, and the secrets that were sent for it."""
        sample = self.sample
        response, secrets = self._send(path, headers, body)
        if response.status in (401, 403) and self._renew(sample):
            response.close()
            return self._send(path, headers, body)
        return response, secrets

    def _send(self, path: str, headers: Mapping[str, str], body: bytes) -> tuple[HTTPResponse, list[str]]:
        sample, signer = self.sample, self._signer
        url = self._login.upstream(sample, path).rstrip("/") + path + f"?{sample.query}".rstrip("?")
        own = login_headers(self._login, sample) | (signer.headers(url, body) if signer else {})
        ours = {name.lower() for name in self._login.headers}
        kept = {name: value for name, value in headers.items() if name not in ours}
        request = urllib.request.Request(url, body, kept | own)
        response: HTTPResponse = self._opener.open(request, timeout=SILENCE_SECONDS)
        values = [*own.values(), *(pair.partition("=")[2] for pair in sample.query.split("&"))]
        # A key for a company's own gateway may be short. A shorter value would match inside ordinary words.
        return response, [word for value in values for word in value.split()[-1:] if len(word) >= 6]

    def _renew(self, refused: ModelRequest) -> bool:
        with self._lock:
            if self.sample is refused and time.monotonic() - self._renewed_at > RENEW_SECONDS:
                with suppress(LoopError):  # the provider's own refusal says more
                    self._use(take_sample(self._agent, self._login, login_headers(self._login, refused)))
                self._renewed_at = time.monotonic()
            return self.sample is not refused


def _tls(login: Login) -> ssl.SSLContext:
    context = ssl.create_default_context()
    try:
        for file in (certifi.where(), *login.authorities):
            context.load_verify_locations(file)
        if login.client_certificate:
            file, key, passphrase = login.client_certificate
            context.load_cert_chain(file, key, passphrase or "")
    except OSError as error:
        raise LoopError(f"Cannot load the certificate {file}: {error}") from None
    return context
