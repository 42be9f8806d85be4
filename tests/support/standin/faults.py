"""Failures on demand, and rate limits."""

import math
import re
from dataclasses import dataclass

from .wire import Refusal, Response, reply

HOURLY = 5000


@dataclass
class Fault:
    method: str | None
    pattern: str
    status: int | None
    times: float  # how many more requests it will hit
    headers: dict
    after: bool
    body: bytes | None
    drip: str | None = None

    def takes(self, request):
        hit = self.times > 0 and self.method in (None, "*", request.method)
        hit = hit and bool(re.search(self.pattern, request.path))
        self.times -= hit
        return hit

    def response(self):
        if self.drip:
            return Response(self.status, drip=self.drip)
        if self.status is None:
            return None
        if self.body is not None:
            return Response(self.status, self.body, dict(self.headers))
        message = "Server Error" if self.status >= 500 else "Request failed"
        return Refusal(self.status, message, self.headers).response


class Limits:
    """One budget, shared by REST, GraphQL and all tokens."""

    def __init__(self, hub):
        self.hub = hub
        self.used = self.resets_at = 0
        self.spent_until = self.slow_until = 0
        self.status, self.says_when = 403, True

    def impose(self, retry_after, reset_in, status):
        self.status, self.says_when = status, retry_after is not None
        if reset_in is not None:
            self.spent_until = self.resets_at = math.ceil(self._now() + reset_in)
        if retry_after is not None or reset_in is None:
            self.slow_until = self._now() + (60 if retry_after is None else retry_after)

    def refusal(self, graphql):
        now = self._now()
        if now >= self.resets_at or (self.hub.quota is None and self.used >= HOURLY - 1):
            self.used, self.resets_at = 0, math.ceil(now + 3600)
        if now < self.slow_until:
            headers = {"Retry-After": str(math.ceil(self.slow_until - now))} if self.says_when else {}
            message = "You have exceeded a secondary rate limit. Please wait a few minutes."
            return Refusal(self.status, message, headers).response
        if self._remaining():
            return None
        message = f"API rate limit exceeded for user ID {self.hub.user(self.hub.login).id}."
        if graphql:
            return reply({"errors": [{"type": "RATE_LIMITED", "message": message}]})
        return Refusal(self.status, message).response

    def headers(self, graphql):
        limit, remaining = self.hub.quota or HOURLY, self._remaining()
        return {
            "X-RateLimit-Limit": str(limit),
            "X-RateLimit-Remaining": str(remaining),
            "X-RateLimit-Used": str(limit - remaining),
            "X-RateLimit-Reset": str(self.resets_at),
            "X-RateLimit-Resource": "graphql" if graphql else "core",
        }

    def _remaining(self):
        return 0 if self._now() < self.spent_until else max(0, (self.hub.quota or HOURLY) - self.used)

    def _now(self):
        return self.hub.now().timestamp()
