"""An HTTP proxy on loopback, which takes every host's name to mean loopback."""

import re
import select
import socket
import socketserver
import threading


class Proxy:
    def __init__(self):
        self.asked, self.bytes_up = [], 0
        outer = self

        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                outer._relay(self.request)

        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self._server.daemon_threads, self._server.handle_error = True, lambda *args: None
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def _relay(self, client):
        head = b""
        while b"\r\n\r\n" not in head and (chunk := client.recv(65536)):
            head += chunk
        method, port = re.match(rb"(\w+) (?:http://)?[\w.]+:(\d+)", head).groups()
        self.asked.append(int(port))
        with socket.create_connection(("127.0.0.1", int(port))) as server:
            if method == b"CONNECT":
                client.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
            else:
                server.sendall(head)
            while data := (source := select.select([client, server], [], [])[0][0]).recv(65536):
                self.bytes_up += len(data) * (source is client)
                (server if source is client else client).sendall(data)
