"""Another instance, as a plain client of its API.

`http.client` follows no redirect and reads no proxy or .netrc, so the token goes to the given address alone.
"""

import re
import time
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from urllib.parse import urlencode

from the_loop.base.errors import InputError
from the_loop.base.structs import decode, encode, to_data
from the_loop.base.urls import may_carry_token, plain_url
from the_loop.web.api import PREFIX, HttpError, Route
from the_loop.web.schemas import Failure
from the_loop.web.secrets import read_token

READ_SECONDS, WRITE_SECONDS = 10, 30
LONGEST_ANSWER = 64 * 2**20


class RemoteInstance:
    def __init__(self, url: str, token_file: Path) -> None:
        parts = plain_url(url)
        # `http.client` takes only printable ASCII. The error quotes nothing, since a token may be there.
        if parts is None or re.search("[^!-~]", url.strip()):
            raise InputError("--instance takes a plain address such as https://HOST, with no login, ? or #")
        self.url, self._parts, self._token_file = parts.geturl(), parts, token_file
        if not may_carry_token(parts):
            raise InputError(f"{self.url} would get its token unencrypted. Use https, or an SSH tunnel.")
        read_token(token_file)

    def forward(self, route: Route, params: object) -> object:
        try:
            status, body = self._send(route, params)
            if status == 200:
                return decode(body, route.answer)
            is_redirect = status // 100 == 3
            why = "it redirects, which is never followed" if is_redirect else decode(body, Failure).error
        except (OSError, HTTPException) as error:
            raise HttpError(502, f"{self.url} cannot be reached: {error}") from None
        except (ValueError, RecursionError) as error:
            raise HttpError(
                502, f"{self.url} does not answer as this version of the-loop does: {error}"
            ) from None
        if status in (400, 404, 409):  # the request was at fault, not the connection
            raise HttpError(status, why)
        raise HttpError(502, f"{self.url} answered {status}: {why}")

    def _send(self, route: Route, params: object) -> tuple[int, bytes]:
        reads, path = route.method == "GET", f"{self._parts.path}{PREFIX}/{route.name}"
        seconds = READ_SECONDS if reads else WRITE_SECONDS
        deadline, body = time.monotonic() + seconds, bytearray()
        headers = {
            "Authorization": f"Bearer {read_token(self._token_file)}",
            "Content-Type": "application/json",
        }
        kind = HTTPSConnection if self._parts.scheme == "https" else HTTPConnection
        with closing(kind(self._parts.netloc, timeout=seconds)) as connection:
            if reads:
                connection.request("GET", f"{path}?{urlencode(to_data(params))}", headers=headers)
            else:
                connection.request(route.method, path, encode(params), headers)
            response = connection.getresponse()
            while chunk := response.read1(2**16):
                body += chunk
                if len(body) > LONGEST_ANSWER or time.monotonic() > deadline:
                    raise OSError("its answer is too long or too slow")
        return response.status, bytes(body)
