"""Settings, from the environment and from `.env` in Clawline's home."""

import difflib
import io
import ipaddress
import os
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from dotenv import dotenv_values
from dotenv.parser import parse_stream
from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    SecretStr,
    ValidationError,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from clawline_shared.errors import ClawlineError
from clawline_shared.layout import Layout

PREFIX = "CLAWLINE_"
NODE_NAME = r"^[a-z0-9][a-z0-9-]{0,39}$"

Port = Annotated[int, Field(ge=1, le=65535)]
Seconds = Annotated[float, Field(gt=0, le=7 * 24 * 3600)]
Price = Annotated[float, Field(ge=0, allow_inf_nan=False)] | None
_AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
_CommaList = BeforeValidator(
    lambda value: value.replace(",", " ").split() if isinstance(value, str) else value
)
_IpAddress = AfterValidator(
    lambda host: "127.0.0.1" if host == "localhost" else str(ipaddress.ip_address(host))
)


def _about(default: Any, description: str, **rules: Any) -> Any:
    return Field(default, description=description, **rules)


class Settings(BaseSettings):
    """`.env.example` is generated from these fields."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        env_file_encoding="utf-8-sig",
        env_ignore_empty=True,
        extra="ignore",
        frozen=True,
    )

    home: Path
    runtime_root: Path = _about(
        Path("runtime"),
        "Where state is kept. A relative path in any setting starts at the home.",
        validation_alias="OPENCLAW_RUNTIME_ROOT",
    )
    database_folder: Path | None = _about(None, "Where control.db is, if not in runtime/control.")
    runtime_volume: str | None = _about(None, "In a container: the Docker volume that is the home.")
    keep_days: PositiveInt = _about(90, "An ended workflow's logs, briefs and events last so long.")
    least_free_mb: NonNegativeInt = _about(500, "With less room on the disk, work stops on HOLD.")
    node: str = _about("home", "This machine's name on the bus.", pattern=NODE_NAME)
    node_secret: SecretStr | None = _about(
        None, "Makes this machine a worker node. `clawline node add` prints it."
    )
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _AnyCase] = _about(
        "info", "debug, info, warning or error."
    )

    nats_port: Port = _about(14222, "The port of the NATS server that Clawline starts.")
    nats_host: Annotated[str, _IpAddress] = _about(
        "127.0.0.1", "Its IP address. Off loopback it needs a certificate."
    )
    nats_cert: Path | None = _about(None, "Its certificate, for TLS.")
    nats_key: Path | None = _about(None, "That certificate's key.")
    nats_ca: Path | None = _about(None, "The authority that signed it. Default: the system's.")
    nats_plaintext: bool = _about(False, "true: the network is private, so NATS needs no TLS.")
    nats_routes: Annotated[list[str], NoDecode, _CommaList] = _about(
        [], "For a cluster: host:port of its three servers, this machine's first."
    )
    nats_url: str | None = _about(
        None,
        "Where the services and commands find NATS, if not on loopback. Commas separate several.",
        pattern=r"^((nats|tls)://[^\s,]+,? *)+$",
    )
    shell_port: Port = _about(14223, "The loopback port of the agents' sandboxed shell (MCP).")
    manager_port: Port = _about(14224, "The loopback port of the Manager's tools (MCP).")
    gateway_port: Port = _about(18911, "The loopback port of the dedicated OpenClaw Gateway.")
    gateway_url: str | None = _about(
        None,
        "Use this Gateway, such as ws://127.0.0.1:18789, and start none.",
        validation_alias="OPENCLAW_GATEWAY_URL",
        pattern=r"^(ws|http)s?://\S+$",
    )
    gateway_token: SecretStr | None = _about(
        None, "That Gateway's token.", validation_alias="OPENCLAW_GATEWAY_TOKEN"
    )

    state_dir: Path | None = _about(
        None,
        "Your own OpenClaw's state. Default: ~/.openclaw.",
        validation_alias="OPENCLAW_STATE_DIR",
    )
    config_path: Path | None = _about(
        None, "Its config, if that is elsewhere.", validation_alias="OPENCLAW_CONFIG_PATH"
    )

    monitor_host: Annotated[str, _IpAddress] = _about(
        "127.0.0.1",
        "The monitor's IP address. Off loopback it needs MONITOR_TOKEN.",
        validation_alias="MONITOR_HOST",
    )
    monitor_port: Port = _about(4319, "The monitor's port.", validation_alias="MONITOR_PORT")
    monitor_token: SecretStr | None = _about(
        None,
        "If set, viewers give it as a bearer token or as a password. 16 characters or more.",
        validation_alias="MONITOR_TOKEN",
    )
    monitor_proxy_authenticates: bool = _about(
        False, "true: only a proxy that checks viewers can reach the monitor, so it needs no token."
    )
    monitor_names: Annotated[list[str], NoDecode, _CommaList] = _about(
        [], "The monitor's host names beside localhost, separated by commas."
    )
    monitor_connections: int = _about(
        600, "Connections to the monitor at once. Half of them may be live viewers.", ge=2
    )
    stall_seconds: Seconds = _about(300, "The monitor marks a run that is silent for this long.")

    agent_runtime: Annotated[Literal["openclaw", "command"], _AnyCase] = _about(
        "openclaw", "openclaw, or command to run a program of your own in the sandbox."
    )
    agent_command: str | None = _about(None, "That program. It gets the brief on standard input.")
    agent_mount: Path | None = _about(None, "A folder that it sees, read-only, as /agent.")
    agent_network: bool = _about(False, "Whether it has network.")
    agent_variables: Annotated[list[str], NoDecode, _CommaList] = _about(
        [], "The variables that it gets, by name, separated by commas."
    )
    agent_slots: NonNegativeInt = _about(8, "Agents at work at once on this machine.")

    sandbox: Annotated[Literal["docker", "bwrap"], _AnyCase] = _about(
        "docker", "docker, or bwrap (bubblewrap) on Linux with no engine."
    )
    sandbox_image: str = _about(
        "python:3.12-bookworm", "The image, unless a repository has one. Unset: one for its layout."
    )
    sandbox_tools: Annotated[list[str], NoDecode, _CommaList] = _about(
        [], "For bubblewrap: folders with a bin/ that it offers beside /usr, separated by commas."
    )
    package_source: str | None = _about(
        None, "Where set-up gets Python packages: an index's URL, or a folder of wheels."
    )
    setup_home: Path | None = _about(
        None, "A folder of files for set-up's home, such as .npmrc, .netrc or .m2/settings.xml."
    )
    setup_ca: Path | None = _about(None, "A PEM file of further authorities that set-up trusts.")
    test_slots: NonNegativeInt = _about(2, "Test runs at once on this machine.")
    test_seconds: Seconds = _about(900, "The deadline of a test run, a set-up or a shell command.")

    run_seconds: Seconds = _about(900, "The deadline of an agent's run.")
    lease_seconds: Seconds = _about(30, "A worker that is silent for this long loses its job.")
    max_attempts: PositiveInt = _about(2, "Failed attempts at a task before the workflow stops.")
    max_repairs: NonNegativeInt = _about(2, "Repair turns in one attempt.")
    max_rounds: PositiveInt = _about(3, "Returns to one phase before a person is asked.")
    max_parallel: PositiveInt = _about(4, "Development tasks of one workflow at once.")
    budget: PositiveInt = _about(5_000_000, "Tokens for a workflow, cache reads apart.")
    run_budget: PositiveInt = _about(1_500_000, "Tokens for one run, cache reads apart.")
    price_input: Price = _about(None, "The price of a million input tokens, to report cost.")
    price_output: Price = _about(None, "The price of a million output tokens.")
    price_cache_read: Price = _about(None, "The same for cache reads. Default: as input.")
    price_cache_write: Price = _about(None, "The same for cache writes. Default: as input.")

    @property
    def layout(self) -> Layout:
        return _layout(self.home, self.runtime_root, self.database_folder)

    @property
    def is_worker_node(self) -> bool:
        return self.node_secret is not None

    @property
    def bus_url(self) -> str:
        return self.nats_url or f"nats://127.0.0.1:{self.nats_port}"

    @property
    def monitor_url(self) -> str:
        host = reached_at(self.monitor_host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self.monitor_port}/"

    def resolve(self, path: Path | str) -> Path:
        """A relative path in a setting starts at the home, so it means one thing everywhere."""
        return (self.home / Path(path).expanduser()).resolve()

    def variables(self) -> dict[str, str]:
        """`.env` under the environment, by upper-case name: for names that no field can list."""
        saved = dotenv_values(self.home / ".env", encoding="utf-8-sig")
        pairs = [*saved.items(), *os.environ.items()]
        return {name.upper(): value for name, value in pairs if value}


@cache
def _layout(home: Path, runtime_root: Path, database_folder: Path | None) -> Layout:
    root = (home / runtime_root.expanduser()).resolve()
    return Layout(root, database_folder and home / database_folder.expanduser())


def reached_at(host: str) -> str:
    """Where this machine finds its own server that listens on `host`."""
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)


def variable_name(field: str) -> str:
    known = Settings.model_fields.get(field)
    return str(known.validation_alias or PREFIX + field.upper()) if known else field


def load_settings(project_root: Path | None = None) -> Settings:
    chosen = project_root or os.environ.get("CLAWLINE_HOME") or user_data_path("clawline", False)
    home = Path(chosen).expanduser().resolve()
    env_file = home / ".env"
    if env_file.is_file():
        _check_env_file(env_file)
    try:
        return Settings(home=home, _env_file=env_file)
    except ValidationError as error:
        first = error.errors()[0]
        raise ClawlineError(
            "BAD_SETTING",
            f"{variable_name(str(first['loc'][0]))}={first['input']!r}: {first['msg']}. "
            f"Correct it in the environment or in {env_file}.",
        ) from None


def _check_env_file(path: Path) -> None:
    """Refuse what the loader would pass over in silence: a broken line, a mistyped name."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ClawlineError("BAD_SETTING", f"{path} is not UTF-8. Save it as UTF-8.") from None
    names = [variable_name(field) for field in Settings.model_fields]
    set_in: dict[str, int] = {}
    for binding in parse_stream(io.StringIO(text)):
        source = binding.original.string
        line = binding.original.line + source[: len(source) - len(source.lstrip())].count("\n")
        name = (binding.key or "").upper()
        if binding.error or (name and (binding.value is None or not name.isidentifier())):
            raise ClawlineError("BAD_SETTING", f"{path}, line {line}: write it as NAME=value.")
        if binding.value:
            set_in[name] = line
        elif name in set_in:
            raise ClawlineError(
                "BAD_SETTING",
                f"{path}, line {line}: the empty {name} undoes line {set_in[name]}. Remove one.",
            )
        if name.startswith((PREFIX, "MONITOR_")) and name not in names:
            nearest = difflib.get_close_matches(name, names, n=1, cutoff=0)[0]
            raise ClawlineError(
                "BAD_SETTING", f"{path}, line {line}: {name} is not a setting. Is it {nearest}?"
            )
