"""`clawline probe serve` as a child process, and a client for it."""

import json
import subprocess
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from urllib.parse import urlsplit

from tests.probe.installs import command, user_environment

API = "/api/skills/system-prompt"


@dataclass
class Server:
    pid: int
    link: str

    @property
    def token(self):
        return self.link.partition("#token=")[2]

    def get(self, path, method="GET", **headers):
        headers = {"Authorization": f"Bearer {self.token}"} | headers
        with closing(HTTPConnection(urlsplit(self.link).netloc, timeout=30)) as connection:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def ask(self, view):
        status, body = self.get(f"{API}/{view}")
        assert status == 200, body
        return json.loads(body)


@contextmanager
def serving(home, *arguments, **environment):
    with subprocess.Popen(
        command("serve", "--port", 0, *arguments),
        env=user_environment(home, **environment),
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield Server(process.pid, process.stdout.readline().split()[-1])
        finally:
            process.terminate()
