"""Stand-ins for the official images, from this machine's own programs: CI reaches no registry."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.components import ROOT, program


def _libraries(binary):
    found = subprocess.run(["ldd", binary], capture_output=True, text=True).stdout
    return re.findall(r"=> (/\S+)", found)


def _derive(base, name, files):
    """`files` maps places in the image to paths here."""
    container = subprocess.check_output(["docker", "create", base, "true"], text=True).strip()
    try:
        for place, path in files.items():
            subprocess.run(["docker", "cp", "-L", path, f"{container}:{place}"], check=True)
        subprocess.run(["docker", "commit", container, name], check=True, capture_output=True)
    finally:
        subprocess.run(["docker", "rm", container], check=True, capture_output=True)
    return name


def stand_ins(base, clone):
    """The variables that make docker-compose.yml use them. Wheels go into the clone."""
    packages = [
        "-r",
        ROOT / "requirements.lock",
        "hatchling",
        "-d",
        clone / "deploy/compose/packages",
    ]
    subprocess.run([sys.executable, "-m", "pip", "download", "-q", *packages], check=True)
    tools = {f"/usr/local/bin/{name}": program(name) for name in ("nats-server", "nginx")}
    servers = _derive(base, "clawline-test-servers", tools | {"/usr/bin/wget": program("busybox")})
    node = Path(program("node")).resolve()
    openclaw = Path(program("openclaw")).resolve().parents[2]
    files = {"/usr/local/bin/node": node, "/opt/openclaw": openclaw}
    # The official Node is one file. Another build's libraries go into the image that runs it.
    own = [path for path in _libraries(node) if not path.startswith(("/lib", "/usr/lib"))]
    python = {f"/usr/local/lib/{Path(path).name}": path for path in own}
    # It also looks for OpenSSL's settings where it was installed, which may be under /root.
    (passable := clone.parent / "root").mkdir(exist_ok=True)
    passable.chmod(0o755)
    python["/"] = passable
    return {
        "STACK_NATS_IMAGE": servers,
        "STACK_NGINX_IMAGE": servers,
        "STACK_NODE_IMAGE": _derive(base, "clawline-test-node", files),
        "STACK_PYTHON_IMAGE": _derive(base, "clawline-test-python", python),
        "CLAWLINE_SANDBOX_IMAGE": base,
    }


def fresh_clone(folder):
    """The files that git would give, with any uncommitted work."""
    names = subprocess.check_output(
        ["git", "-C", ROOT, "ls-files", "-co", "--exclude-standard"], text=True
    )
    for name in names.splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder
