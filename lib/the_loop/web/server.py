"""The HTTP server: waitress, with room kept for new connections."""

import socket
from typing import Any

from flask import Flask
from waitress.server import TcpWSGIServer

from the_loop.web.app import LONGEST_WEBHOOK

MOST_CONNECTIONS = 100  # macOS allows a process 256 open files, and a large body takes one more


class Server(TcpWSGIServer):
    """When it is full, waitress accepts nobody. This closes the connection that has been silent longest."""

    def __init__(self, app: Flask, listener: socket.socket, threads: int) -> None:
        settings: dict[str, Any] = {
            "threads": threads,
            "max_request_body_size": LONGEST_WEBHOOK + 2**20,
            "connection_limit": MOST_CONNECTIONS + 10,  # it counts its own sockets too
            "sockinfo": (listener.family, listener.type, listener.proto, listener.getsockname()),
        }
        super().__init__(app, _sock=listener, bind_socket=False, **settings)

    def handle_accept(self) -> None:
        channels: Any = self.active_channels  # a dict, whatever the stubs say
        idle = [channel for channel in channels.values() if not channel.requests]
        super().handle_accept()
        if idle and len(channels) > MOST_CONNECTIONS:
            min(idle, key=lambda channel: channel.last_activity).handle_close()
