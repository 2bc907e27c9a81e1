"""A folder served on loopback, as a package registry or as a proxy in front of one."""

import base64
import contextlib
import functools
import http.server
import ssl
import subprocess
import threading
from urllib.parse import urlsplit

from tests.support.components import program

PASSWORD = "s3cret-of-the-registry"


def make_certificate(path):
    """For 127.0.0.1, and its own authority. The key lies beside it."""
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=registry"
    files = ["-out", path, "-keyout", path.with_suffix(".key")]
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([program("openssl"), *request.split(), *names, *files], check=True)
    return path


@contextlib.contextmanager
def serving(folder, header=None, certificate=None):
    """Gives its host and port. With a header, the user `me` must give the password in it."""
    credential = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if not header or self.headers[header] == credential:
                self.path = urlsplit(self.path).path
                return super().do_GET()
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="registry"')
            return self.end_headers()

    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
