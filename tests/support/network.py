"""Machines on a private network: namespaces that leave this machine's own network alone."""

import contextlib
import os
import subprocess

import psutil

from tests.support.components import missing, program
from tests.support.stack import eventually

HOME_ADDRESS = "10.77.0.1"


class Machine:
    def __init__(self, holder):
        self.pid = holder.pid
        self.prefix = ["nsenter", "--target", str(holder.pid), "--net", "--mount"]

    def run(self, script):
        return subprocess.run([*self.prefix, "sh", "-ec", script], check=True)


@contextlib.contextmanager
def machines(*folders):
    """One for each folder, which only it can see. The first is the others' switch."""
    if os.getuid():
        missing("Root, to make network namespaces,")
    program("ip")
    with contextlib.ExitStack() as stack:
        made = []
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        for number, folder in enumerate(folders, 1):
            holder = stack.enter_context(
                subprocess.Popen(["unshare", "--net", "--mount", "cat"], stdin=subprocess.PIPE)
            )
            eventually(lambda pid=holder.pid: psutil.Process(pid).name() == "cat")
            made.append(machine := Machine(holder))
            hidden = [f"mount -t tmpfs none {other}" for other in folders if other != folder]
            machine.run("; ".join([*hidden, "ip link set lo up"]))
            if number == 1:
                machine.run("ip link add eth0 type bridge")
            else:
                made[0].run(
                    f"ip link add to{number} type veth peer name eth0 netns {machine.pid}; "
                    f"ip link set to{number} master eth0 up"
                )
            machine.run(f"ip address add 10.77.0.{number}/24 dev eth0; ip link set eth0 up")
        yield made


def certificate(folder, address):
    """A self-signed one, which is its own authority."""
    cert, key = folder / "cert.pem", folder / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=nats"
    names = ["-addext", f"subjectAltName=IP:{address}", "-keyout", key, "-out", cert]
    subprocess.run([program("openssl"), *request.split(), *names], check=True, capture_output=True)
    return {"CLAWLINE_NATS_CERT": cert, "CLAWLINE_NATS_KEY": key, "CLAWLINE_NATS_CA": cert}
