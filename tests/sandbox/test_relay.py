"""The relay behind `sandbox.localPorts` and the gateway's port."""

import socket
import struct
import threading

import pytest
from the_loop.sandbox.egress_proxy import serve_port


def connect_through_relay(server):
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=serve_port, args=(listener, server.getsockname()[1]), daemon=True).start()
    client = socket.create_connection(listener.getsockname(), 10)
    server.settimeout(10)
    accepted = server.accept()[0]
    accepted.settimeout(10)
    return client, accepted


def on_ipv6(port):
    try:
        return socket.create_server(("::1", port), family=socket.AF_INET6)
    except OSError:
        pytest.skip("no IPv6 on loopback")


def test_the_server_is_told_of_a_client_that_was_killed():
    with socket.create_server(("127.0.0.1", 0)) as server:
        client, accepted = connect_through_relay(server)
        with client, accepted:
            client.setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
            )  # closes by a reset
            client.close()
            assert accepted.recv(1) == b""


def test_a_client_that_has_said_all_still_gets_the_answer():
    with socket.create_server(("127.0.0.1", 0)) as server:
        client, accepted = connect_through_relay(server)
        with client, accepted:
            client.shutdown(socket.SHUT_WR)
            assert accepted.recv(1) == b""
            accepted.sendall(b"!")
            assert client.recv(1) == b"!"


def test_another_server_on_the_same_port_of_ipv6_gets_nothing(monkeypatch):
    look_up = socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda host, *rest: look_up("::1" if host == "localhost" else host, *rest)
    )
    with socket.create_server(("127.0.0.1", 0)) as server, on_ipv6(server.getsockname()[1]):
        client, accepted = connect_through_relay(server)
        with client, accepted:
            client.sendall(b"!")
            assert accepted.recv(1) == b"!"


def test_a_server_that_listens_only_on_ipv6_is_reached():
    with on_ipv6(0) as server:
        client, accepted = connect_through_relay(server)
        with client, accepted:
            client.sendall(b"!")
            assert accepted.recv(1) == b"!"
