"""What set-up alone is given: a package source, a proxy, a CA and registry credentials."""

import mmap
import os
import re
import shutil
import ssl
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from clawline_shared.contracts.evidence import Project
from clawline_shared.errors import ClawlineError
from clawline_shared.redaction import MASK
from clawline_shared.settings import Settings, variable_name
from clawline_test_runner.sandbox import Mount

_INSIDE = "/clawline/access"
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_CA_VARIABLES = """SSL_CERT_FILE PIP_CERT REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO
NODE_EXTRA_CA_CERTS CARGO_HTTP_CAINFO"""
_COPY_HOME = f'cp -R {_INSIDE}/home/. "$HOME"\n'
# Java reads no PEM file. It gets a copy of its own store, with the further authorities added.
_TRUST_IN_JAVA = f"""
cp "$(java -XshowSettings:properties -version 2>&1 | sed -n 's/^ *java.home = //p')\
/lib/security/cacerts" /tmp/cacerts && chmod u+w /tmp/cacerts
for each in {_INSIDE}/authority-*.pem; do
  keytool -importcert -noprompt -keystore /tmp/cacerts -storepass changeit -alias $each -file $each
done
export MAVEN_OPTS="$MAVEN_OPTS -Djavax.net.ssl.trustStore=/tmp/cacerts \
-Djavax.net.ssl.trustStorePassword=changeit"
"""
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
# A URL's password, or its user if that stands alone, as a token does.
_IN_URL = re.compile(r"://(?:[^\s:/@]*:)?([^\s/@]+)@")
# As in .npmrc, .netrc, settings.xml and TOML.
_IN_FILE = re.compile(
    r"(?i)(?:token|_auth|password|passphrase)(?:\s*=\s*|[ \t]+|>)[\"']?([^\s\"'<$]+)"
)
_NO_SECRET = re.compile(r"(?i)(USER(NAME)?|LOGIN|NO_PROXY|GOPRIVATE|GONO\w+)$")


@dataclass
class Access:
    mounts: list[Mount] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    network: bool = True
    script: str = ""
    # Each secret, with where the user set it.
    secrets: dict[str, str] = field(default_factory=dict)

    def masked(self, output: bytes) -> bytes:
        for secret in sorted(self.secrets, key=len, reverse=True):
            output = output.replace(secret.encode(), MASK.encode())
        return output

    def leak_in(self, cache: Path) -> str | None:
        """Says where a credential was written. A plain word or number would be found by chance."""
        sought = [
            each for each in self.secrets if not re.fullmatch(r".{,7}|[a-z]{,15}|\d{,15}", each)
        ]
        for path in _files(cache) if sought else ():
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
                for secret in sought:
                    if data.find(secret.encode()) >= 0:
                        return (
                            f"a credential of {self.secrets[secret]} to {path.relative_to(cache)}"
                        )
        return None


def grant(settings: Settings, project: Project, scratch: Path) -> Access:
    """Files are copied to `scratch`, so that the sandbox's user can read them."""
    (folder := scratch / "access").mkdir(mode=0o700)
    access, known = Access([Mount(folder, _INSIDE, writable=True)]), settings.variables()
    for name in filter(known.get, _PROXIES):
        access.variables |= dict.fromkeys([name, name.lower()], known[name])
    _package_source(access, settings, project)
    for name in project.setup_variables:
        if not (value := known.get(name.upper())):
            raise ClawlineError(
                "BAD_SETTING",
                f"`setup_variables` names {name}, which is not set. "
                f"Set it in {settings.home / '.env'}.",
            )
        access.variables[name] = value
        if "://" not in value and not _NO_SECRET.search(name):
            access.secrets[value] = name
    for name, value in access.variables.items():
        access.secrets |= dict.fromkeys(_in_urls(value), name)
    if settings.setup_home:
        _home(access, _existing(settings, "setup_home", folder=True), folder / "home")
    _authorities(access, settings, project, folder)
    access.secrets = {secret: name for secret, name in access.secrets.items() if len(secret) > 3}
    return access


def _package_source(access: Access, settings: Settings, project: Project) -> None:
    """With a folder of wheels, a Python project needs no network."""
    source = settings.package_source
    if source and "://" in source:
        access.variables["PIP_INDEX_URL"] = source
    elif source:
        wheels = _existing(settings, "package_source", folder=True)
        access.mounts.append(Mount(wheels, "/clawline/packages"))
        access.variables |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "/clawline/packages"}
        access.network = not project.python


def _home(access: Access, source: Path, copy: Path) -> None:
    shutil.copytree(source, copy)
    access.script += _COPY_HOME
    for path in _files(copy):
        text = path.read_text("utf-8", errors="replace")
        found = [*_IN_FILE.findall(text), *_in_urls(text)]
        access.secrets |= dict.fromkeys(found, str(source / path.relative_to(copy)))


def _authorities(access: Access, settings: Settings, project: Project, folder: Path) -> None:
    """A registry is trusted as the host trusts it, or by the user's further CA."""
    own = ssl.get_default_verify_paths().cafile
    bundle = [Path(own).read_bytes()] if own else []
    if settings.setup_ca:
        file = _existing(settings, "setup_ca", folder=False)
        if not (further := _CERTIFICATE.findall(file.read_bytes())):
            raise ClawlineError("BAD_SETTING", f"CLAWLINE_SETUP_CA: {file} has no PEM certificate.")
        bundle += further
        if project.toolchain == "maven":
            access.script += _TRUST_IN_JAVA
            for number, certificate in enumerate(further):
                (folder / f"authority-{number}.pem").write_bytes(certificate + b"\n")
    if bundle:
        (folder / "ca.pem").write_bytes(b"\n".join([*bundle, b""]))
        access.variables |= dict.fromkeys(_CA_VARIABLES.split(), f"{_INSIDE}/ca.pem")


def _existing(settings: Settings, setting: str, *, folder: bool) -> Path:
    path = settings.resolve(getattr(settings, setting))
    if not (path.is_dir() if folder else path.is_file()):
        kind = "folder" if folder else "file"
        raise ClawlineError("BAD_SETTING", f"{variable_name(setting)}: {path} is not a {kind}.")
    return path


def _in_urls(text: str) -> list[str]:
    return [form for found in _IN_URL.findall(text) for form in (found, unquote(found))]


def _files(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if not path.is_symlink() and path.is_file() and path.stat().st_size:
                yield path
