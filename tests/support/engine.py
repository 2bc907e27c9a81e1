"""The Docker engine through a socket that a test can take away, with every open connection."""

import contextlib
import os
import socket
import socketserver
import threading


class Relay(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, path):
        super().__init__(str(path), None)
        self.path, self.open = path, []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client, address):
        with socket.socket(socket.AF_UNIX) as engine:
            engine.connect(
                os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://")
            )
            self.open += [client, engine]
            threading.Thread(target=_copy, args=(client, engine), daemon=True).start()
            _copy(engine, client)

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
        self.path.unlink()
        for each in self.open:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)


def _copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
