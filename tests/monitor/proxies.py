"""Real nginx and real Tomcat, set up from `deploy/` as docs/monitor.md says, with HTTPS."""

import base64
import contextlib
import http.client
import os
import shutil
import socket
import ssl
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.components import ROOT, free_port, missing, program
from tests.support.stack import eventually

LOGIN = {"username": "ada", "password": "a-viewer-password"}
TOMCAT = Path(os.environ.get("CATALINA_HOME", "/usr/share/tomcat10"))
_SERVER_XML = """\
<Server port="-1"><Service name="Catalina">
  <Connector address="127.0.0.1" port="{port}" SSLEnabled="true" scheme="https" secure="true">
    <SSLHostConfig>
      <Certificate certificateFile="{cert}" certificateKeyFile="{key}"/>
    </SSLHostConfig>
  </Connector>
  <Engine name="Catalina" defaultHost="localhost" backgroundProcessorDelay="1">
    <Realm className="org.apache.catalina.realm.MemoryRealm"/>
    <Host name="localhost" appBase="webapps"/>
  </Engine>
</Service></Server>
"""
_USERS_XML = """\
<tomcat-users>
  <user username="{username}" password="{password}" roles="clawline-monitor"/>
  <user username="roleless" password="{password}" roles="other"/>
</tomcat-users>
"""


def status_of(url, method="GET", **login):
    """None if nothing listens. The certificate is the test's own, so it is not checked."""
    address, context = urlsplit(url), ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    pair = base64.b64encode(":".join((LOGIN | login).values()).encode()).decode()
    link = http.client.HTTPSConnection(address.netloc, timeout=60, context=context)
    with contextlib.closing(link), contextlib.suppress(ConnectionError):
        link.request(method, address.path, headers={"Authorization": f"Basic {pair}"})
        with link.getresponse() as reply:
            return reply.status
    return None


@contextlib.contextmanager
def nginx(folder, upstream, token):
    port, (cert, key) = free_port(), _certificate(folder)
    hashed = _openssl("passwd", "-apr1", LOGIN["password"])
    (folder / "htpasswd").write_text(f"{LOGIN['username']}:{hashed}")
    site = (ROOT / "deploy/nginx/clawline.conf").read_text()
    for theirs, ours in {
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/ssl/clawline/fullchain.pem": cert,
        "/etc/ssl/clawline/privkey.pem": key,
        "/etc/nginx/clawline.htpasswd": folder / "htpasswd",
        "http://127.0.0.1:4319/": upstream,
        'Authorization ""': f'Authorization "Bearer {token}"',
    }.items():
        assert theirs in site
        site = site.replace(theirs, str(ours))
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{kind}_temp_path {folder / kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder / 'pid'}; error_log stderr; events {{}}\n"
        f"http {{ access_log off; {scratch}\n{site}}}"
    )
    with _serving([program("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"], port) as url:
        yield url


@contextlib.contextmanager
def tomcat(base, upstream, token):
    if not (TOMCAT / "lib").is_dir():
        missing("Tomcat 10")
    port, (cert, key) = free_port(), _certificate(base)
    # Debian keeps the stock files in etc/.
    shutil.copytree(next(TOMCAT.glob("etc"), TOMCAT / "conf"), base / "conf")
    (base / "conf/server.xml").write_text(_SERVER_XML.format(port=port, cert=cert, key=key))
    (base / "conf/tomcat-users.xml").write_text(_USERS_XML.format(**LOGIN))
    for name in ("webapps", "temp", "logs"):
        (base / name).mkdir()
    deploy(base, "--upstream", upstream).check_returncode()
    variables = {"CATALINA_HOME": str(TOMCAT), "CATALINA_BASE": str(base), "MONITOR_TOKEN": token}
    variables["CATALINA_OPTS"] = "-XX:TieredStopAtLevel=1"  # It starts sooner.
    with _serving([TOMCAT / "bin/catalina.sh", "run"], port, **variables) as url:
        yield url


@contextlib.contextmanager
def closed_port():
    """Held by the test, and refusing connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def deploy(base, *options):
    command = [ROOT / "deploy/tomcat/deploy.sh", "--base", base, *options]
    return subprocess.run(command, capture_output=True, text=True)


@contextlib.contextmanager
def _serving(command, port, **variables):
    url = f"https://127.0.0.1:{port}/monitor/"
    with subprocess.Popen(command, env=os.environ | variables) as process:
        try:
            eventually(lambda: process.poll() is not None or status_of(url))
            assert status_of(url) == 200
            yield url
        finally:
            process.kill()


def _certificate(folder):
    cert, key = folder / "cert.pem", folder / "key.pem"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    _openssl(*request, "-out", cert, "-keyout", key)
    return cert, key


def _openssl(*arguments):
    command = [program("openssl"), *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout
