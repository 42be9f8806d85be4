"""The gateway's server, between a plain client and a provider that sends given bytes."""

import socket
import threading
from http.client import HTTPConnection, HTTPResponse, IncompleteRead
from http.server import ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from the_loop.agents.gateway.meter import Budget, Meter
from the_loop.agents.gateway.server import _handler


def ask(tmp_path, rest_of_answer):
    def send(*_):
        ours, provider = socket.socketpair()
        with ours, provider:
            provider.sendall(b"HTTP/1.1 200 OK\r\n" + rest_of_answer)
            (response := HTTPResponse(ours)).begin()
        return response, []

    meter = Meter(Budget(str(tmp_path / "count")), lambda model: None)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), _handler("/a", "/b", SimpleNamespace(send=send), meter)
    ) as server:
        threading.Thread(target=server.handle_request).start()
        client = HTTPConnection(*server.server_address, timeout=10)
        client.request("POST", "/a/b", b"{}")
        with client.getresponse() as response:
            return response.read()


@pytest.mark.parametrize(
    "whole",
    [
        b"Content-Length: 9\r\n\r\ndata: 1\n\n",
        b"Transfer-Encoding: chunked\r\n\r\n9\r\ndata: 1\n\n\r\n0\r\n\r\n",
    ],
    ids=["length", "chunks"],
)
def test_an_answer_that_breaks_off_is_seen_to(tmp_path, whole):
    assert ask(tmp_path, whole) == b"data: 1\n\n"
    with pytest.raises(IncompleteRead):
        ask(tmp_path, whole.partition(b"1\n")[0])
