"""Servers that stand in for a user's own, and record each connection."""

import socketserver
import threading
from contextlib import contextmanager


class RecordConnection(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.connections.append(self.client_address)


@contextmanager
def run_decoy(socket_path=None):
    """Yield a server on a free loopback port, or on `socket_path`. It closes each connection."""
    if socket_path:
        server = socketserver.UnixStreamServer(str(socket_path), RecordConnection)
    else:
        server = socketserver.TCPServer(("127.0.0.1", 0), RecordConnection)
        server.port = server.server_address[1]
    server.connections = []
    with server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
