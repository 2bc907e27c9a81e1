"""Service containers, in one network namespace with the command that needs them.

It has a loopback and nothing else. An `internal` Docker network would not do: its members still
reach whatever listens on the host, at the bridge's own address.
"""

import contextlib
from collections.abc import Mapping
from typing import Any

import docker
import docker.errors
import docker.types

from clawline_shared.errors import ClawlineError
from clawline_shared.redaction import mask_secrets
from clawline_shared.text import last_lines
from clawline_test_runner.sandbox import NOBODY, Command

# Official images start as root, hand their data folder to another user, and become that user.
_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID"]
_LISTENING = "0A"


class ServiceGroup:
    """Each method blocks. `names` are its containers, for the caller to remove."""

    def __init__(self, name: str, command: Command) -> None:
        # It does nothing but hold the namespace, so that this outlives any service.
        self._holder = f"{name}-network"
        self._command = command
        self._containers = {service: f"{name}-{service}" for service in command.services}
        self.names = [*self._containers.values(), self._holder] if command.services else []
        self.network_mode = f"container:{self._holder}"
        self._waiting = list(command.services)
        self._probes: dict[str, str] = {}

    def start(
        self, api: docker.APIClient, labels: dict[str, str], limits: Mapping[str, Any]
    ) -> None:
        def run(name: str, image: str, host: Mapping[str, Any], **config: Any) -> None:
            api.create_container(
                image,
                name=name,
                labels=labels,
                host_config=api.create_host_config(**limits, **host),
                use_config_proxy=False,
                **config,
            )
            api.start(name)

        hosts = dict.fromkeys(["sandbox", *self._containers], "127.0.0.1")
        run(
            self._holder,
            self._command.image,
            {"network_mode": "none", "extra_hosts": hosts, "read_only": True},
            entrypoint=["sleep", "2147483647"],
            hostname="sandbox",
            user=str(NOBODY),
        )
        log = docker.types.LogConfig(type="json-file", config={"max-size": "1m"})
        host = {"network_mode": self.network_mode, "cap_add": _CAPABILITIES, "log_config": log}
        for name, service in self._command.services.items():
            config = {"environment": service.variables, "command": service.command}
            try:
                run(self._containers[name], service.image, host, **config)
            except docker.errors.APIError as error:
                raise _failed(name, f"cannot start: {error.explanation}") from None

    def are_ready(self, api: docker.APIClient, *, last_chance: bool) -> bool:
        tables = api.exec_create(self._holder, ["cat", "/proc/net/tcp", "/proc/net/tcp6"])["Id"]
        rows = [row.split() for row in api.exec_start(tables).decode().splitlines()]
        ports = {int(row[1].rpartition(":")[2], 16) for row in rows if row[3:4] == [_LISTENING]}
        for name in list(self._waiting):
            found = api.inspect_container(self._containers[name])
            if not found["State"]["Running"]:
                raise self._with_log(api, name, f"exited with {found['State']['ExitCode']}")
            port, exposed = self._command.services[name].port, found["Config"].get("ExposedPorts")
            wanted = {port} if port else {int(p[:-4]) for p in exposed or () if p.endswith("/tcp")}
            if (wanted & ports or not wanted) and self._says_ready(api, name):
                self._waiting.remove(name)
            elif last_chance:
                raise self._with_log(api, name, "did not become ready. Check `port` and `ready`")
        return not self._waiting

    def _says_ready(self, api: docker.APIClient, name: str) -> bool:
        """The command is started by one call and looked at by the next, as it may never end."""
        if not (ready := self._command.services[name].ready):
            return True
        if probe := self._probes.get(name):
            state = api.exec_inspect(probe)
            if state["Running"] or state["ExitCode"] is None:
                return False
            if state["ExitCode"] == 0:
                return True
        with contextlib.suppress(docker.errors.APIError):  # It has just exited, which is seen next.
            probe = api.exec_create(self._containers[name], ["/bin/sh", "-c", ready])["Id"]
            api.exec_start(probe, detach=True)
            self._probes[name] = probe
        return False

    def _with_log(self, api: docker.APIClient, name: str, what: str) -> ClawlineError:
        log = api.logs(self._containers[name], tail=20).decode(errors="replace")
        return _failed(name, f"{what}. Its last lines:\n{last_lines(mask_secrets(log))}")


def _failed(name: str, what: str) -> ClawlineError:
    return ClawlineError("SERVICE_FAILED", f"The container of `services.{name}` {what}")
