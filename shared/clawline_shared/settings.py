"""Settings, from the environment and from `.env` in Clawline's home."""

import difflib
import io
import os
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from dotenv import dotenv_values
from dotenv.parser import parse_stream
from platformdirs import user_data_path
from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from clawline_shared.errors import ClawlineError
from clawline_shared.layout import Layout

PREFIX = "CLAWLINE_"

Port = Annotated[int, Field(ge=1, le=65535)]
_AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
_CommaList = BeforeValidator(
    lambda value: value.replace(",", " ").split() if isinstance(value, str) else value
)


class Settings(BaseSettings):
    """`.env.example` explains each field."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        env_file_encoding="utf-8-sig",
        env_ignore_empty=True,
        extra="ignore",
        frozen=True,
    )

    home: Path
    runtime_root: Path = Field(Path("runtime"), validation_alias="OPENCLAW_RUNTIME_ROOT")
    node: str = Field("home", pattern=r"^[a-z0-9][a-z0-9-]{0,31}$")
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _AnyCase] = "info"

    nats_port: Port = 14222
    nats_url: str | None = Field(None, pattern=r"^(nats|tls)://\S+$")
    shell_port: Port = 14223
    gateway_port: Port = 18911
    gateway_url: str | None = Field(
        None, validation_alias="OPENCLAW_GATEWAY_URL", pattern=r"^(ws|http)s?://\S+$"
    )
    gateway_token: SecretStr | None = Field(None, validation_alias="OPENCLAW_GATEWAY_TOKEN")

    agent_runtime: Annotated[Literal["openclaw", "command"], _AnyCase] = "openclaw"
    agent_command: str | None = None
    agent_mount: Path | None = None
    agent_network: bool = False
    agent_variables: Annotated[list[str], NoDecode, _CommaList] = []
    agent_slots: PositiveInt = 8

    sandbox: Annotated[Literal["docker", "bwrap"], _AnyCase] = "docker"
    sandbox_image: str = "python:3.12-bookworm"
    package_source: str | None = None
    test_slots: PositiveInt = 2
    test_seconds: PositiveFloat = 900

    run_seconds: PositiveFloat = 900
    lease_seconds: PositiveFloat = 30
    max_attempts: PositiveInt = 2
    max_repairs: NonNegativeInt = 2
    max_rounds: PositiveInt = 3
    max_parallel: PositiveInt = 4
    budget: PositiveInt = 5_000_000
    run_budget: PositiveInt = 1_500_000
    price_input: NonNegativeFloat | None = None
    price_output: NonNegativeFloat | None = None
    price_cache_read: NonNegativeFloat | None = None
    price_cache_write: NonNegativeFloat | None = None

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.resolve(self.runtime_root))

    @property
    def bus_url(self) -> str:
        return self.nats_url or f"nats://127.0.0.1:{self.nats_port}"

    def resolve(self, path: Path | str) -> Path:
        """A relative path in a setting starts at the home, so it means one thing everywhere."""
        return (self.home / Path(path).expanduser()).resolve()

    def variables(self) -> dict[str, str]:
        """`.env` under the environment, by upper-case name: for names that no field can list."""
        saved = dotenv_values(self.home / ".env", encoding="utf-8-sig")
        pairs = [*saved.items(), *os.environ.items()]
        return {name.upper(): value for name, value in pairs if value}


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
    for binding in parse_stream(io.StringIO(text)):
        source = binding.original.string
        line = binding.original.line + source[: len(source) - len(source.lstrip())].count("\n")
        name = (binding.key or "").upper()
        if binding.error or (name and (binding.value is None or not name.isidentifier())):
            raise ClawlineError("BAD_SETTING", f"{path}, line {line}: write it as NAME=value.")
        if name.startswith(PREFIX) and name not in names:
            nearest = difflib.get_close_matches(name, names, n=1, cutoff=0)[0]
            raise ClawlineError(
                "BAD_SETTING", f"{path}, line {line}: {name} is not a setting. Is it {nearest}?"
            )
