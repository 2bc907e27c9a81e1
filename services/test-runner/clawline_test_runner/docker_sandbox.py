"""SANDBOXED_DOCKER: one hardened container for each command."""

import asyncio
import contextlib
import functools
import os
import secrets
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import docker
import docker.errors
import docker.types
import urllib3.exceptions

from clawline_shared.contracts.evidence import Limits, SandboxFacts
from clawline_shared.errors import ClawlineError
from clawline_shared.text import one_line
from clawline_test_runner.docker_services import ServiceGroup
from clawline_test_runner.sandbox import (
    HOME_INSIDE,
    NOBODY,
    REPO_INSIDE,
    CappedOutput,
    Command,
    Finished,
    StoppedError,
    UnavailableError,
)

Value = TypeVar("Value")

OWNER_LABEL = "clawline.owner"
_SERVICE_SECONDS = 180
# An engine that has worked gets this long to come back, before the workflow holds.
_PATIENCE_SECONDS = 20
_THREADS = 128


class DockerSandbox:
    def __init__(self, owner: str) -> None:
        self._owner = owner
        self._has_worked = False
        # A running container occupies a thread, so these must not come from the default pool.
        self._threads = ThreadPoolExecutor(_THREADS, "docker")

    @functools.cached_property
    def _api(self) -> docker.APIClient:
        return docker.from_env(max_pool_size=_THREADS).api

    @functools.cached_property
    def _cpus(self) -> int:
        return int(self._api.info()["NCPU"])

    async def identity(self, image: str) -> str:
        found = await self._call(self._image_id, image)
        self._has_worked = True
        return found

    async def run(self, command: Command) -> Finished:
        name = f"clawline-{secrets.token_hex(8)}"
        if not command.services:
            return await self._run(name, command, "bridge" if command.network else "none")
        images = {
            key: f"{service.image} {await self._call(self._image_id, service.image, key)}"
            for key, service in command.services.items()
        }
        group = ServiceGroup(name, command)
        starting = asyncio.create_task(self._call(self._start_services, group, command.limits))
        try:
            await asyncio.shield(starting)
            give_up = time.monotonic() + min(command.seconds, _SERVICE_SECONDS)
            while not await self._call(  # noqa: ASYNC110
                lambda: group.are_ready(self._api, last_chance=time.monotonic() > give_up)
            ):
                await asyncio.sleep(0.1)
            finished = await self._run(name, command, group.network_mode)
        finally:
            await asyncio.gather(starting, return_exceptions=True)
            await asyncio.gather(*(self._call(self._remove, each) for each in group.names))
        return replace(finished, facts=finished.facts.but(services=images))

    async def _run(self, name: str, command: Command, network: str) -> Finished:
        output = CappedOutput()
        creating = asyncio.create_task(self._call(self._create, name, command, network))
        running = None
        try:
            facts = await asyncio.shield(creating)
            running = asyncio.create_task(self._call(self._start_and_drain, name, output))
            in_time, _ = await asyncio.wait([running], timeout=command.seconds)
            exit_code = running.result() if in_time else 137
        finally:
            await asyncio.gather(creating, return_exceptions=True)
            try:
                await self._call(self._remove, name)
            finally:
                await asyncio.gather(running or creating, return_exceptions=True)
        return Finished(exit_code, not in_time, output.value(), facts)

    async def sweep(self) -> None:
        def remove_all() -> None:
            label = f"{OWNER_LABEL}={self._owner}"
            for container in self._api.containers(all=True, filters={"label": label}):
                self._remove(container["Id"])

        await self._call(remove_all)

    async def remove_stopped(self) -> int:
        """An engine that died has left the containers that it was running."""
        filters = {"label": f"{OWNER_LABEL}={self._owner}", "until": "10m"}
        pruned = await self._call(lambda: self._api.prune_containers(filters))
        return len(pruned["ContainersDeleted"] or ())

    async def comes_back(self) -> bool:
        give_up = time.monotonic() + _PATIENCE_SECONDS * self._has_worked
        while time.monotonic() < give_up:
            await asyncio.sleep(1)  # An engine that is stopping still answers for a moment.
            with contextlib.suppress(UnavailableError):
                return bool(await self._call(lambda: self._api.ping()))
        self._has_worked = False
        return False

    def close(self) -> None:
        if "_api" in vars(self):
            self._api.close()
        self._threads.shutdown(wait=False)

    async def _call(self, function: Callable[..., Value], *arguments: Any) -> Value:
        try:
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._threads, function, *arguments)
        except docker.errors.APIError as error:
            raise UnavailableError(f"Docker refused: {one_line(str(error.explanation))}") from None
        except (docker.errors.DockerException, urllib3.exceptions.HTTPError, OSError) as error:
            address = os.environ.get("DOCKER_HOST", "its default socket")
            denied = "Permission denied" in str(error)
            cure = "Join the `docker` group" if denied else "Start Docker"
            raise UnavailableError(
                f"No Docker engine answers at {address}. {cure}, "
                "or set CLAWLINE_SANDBOX=bwrap. Then resume the workflow."
            ) from None

    def _image_id(self, image: str, service: str | None = None) -> str:
        try:
            return str(self._api.inspect_image(image)["Id"])
        except docker.errors.APIError as error:
            if error.is_server_error():
                raise
        try:
            self._api.pull(image)
            return str(self._api.inspect_image(image)["Id"])
        except (docker.errors.APIError, docker.errors.InvalidRepository) as error:
            cause = one_line(str(getattr(error, "explanation", error)))
            key = f"services.{service}.image" if service else "image"
            raise ClawlineError(
                "IMAGE_MISSING",
                f"The image {image} cannot be pulled ({cause}). Pull it yourself, or set `{key}` "
                f"in the repository's settings{'' if service else ', or CLAWLINE_SANDBOX_IMAGE'}.",
            ) from None

    def _confinement(self, limits: Limits) -> dict[str, Any]:
        """What holds for every container."""
        memory = int(limits.memory_gb * 1024**3)
        return {
            "cap_drop": ["ALL"],
            "security_opt": ["no-new-privileges"],
            "pids_limit": limits.pids,
            "mem_limit": memory,
            "memswap_limit": memory,
            "nano_cpus": int(min(limits.cpus, self._cpus) * 10**9),
            "init": True,
        }

    def _start_services(self, group: ServiceGroup, limits: Limits) -> None:
        group.start(self._api, {OWNER_LABEL: self._owner}, self._confinement(limits))

    def _create(self, name: str, command: Command, network: str) -> SandboxFacts:
        user = (os.getuid(), os.getgid()) if os.getuid() else (NOBODY, NOBODY)
        if not os.getuid():
            for mount in command.mounts:
                if mount.writable:
                    _give_to_nobody(mount.source)
        scratch = "rw,exec,nosuid,nodev,mode=1777"
        host = self._api.create_host_config(
            **self._confinement(command.limits),
            network_mode=network,
            read_only=True,
            tmpfs={"/tmp": scratch, HOME_INSIDE: scratch},
            mounts=[
                docker.types.Mount(each.target, str(each.source), "bind", not each.writable)
                for each in command.mounts
            ],
            # Output is read from the stream and capped, so the engine need not store it.
            log_config=docker.types.LogConfig(type="none"),
        )
        self._api.create_container(
            command.image,
            name=name,
            entrypoint=["/bin/sh", "-c"],
            command=[command.script],
            working_dir=REPO_INSIDE,
            environment=command.variables,
            user="{}:{}".format(*user),
            labels={OWNER_LABEL: self._owner},
            host_config=host,
            # The user's proxy settings may hold a password.
            use_config_proxy=False,
        )
        # Read back, since an engine drops a limit that its kernel cannot enforce.
        created = self._api.inspect_container(name)
        enforced = created["HostConfig"]
        holder = enforced["NetworkMode"].partition("container:")[2]
        networked = self._api.inspect_container(holder) if holder else created
        return SandboxFacts(
            kind="SANDBOXED_DOCKER",
            image=command.image,
            image_digest=created["Image"],
            network=networked["HostConfig"]["NetworkMode"],
            user=created["Config"]["User"],
            read_only_root=enforced["ReadonlyRootfs"],
            capabilities_dropped=enforced["CapDrop"] == ["ALL"],
            no_new_privileges="no-new-privileges" in enforced["SecurityOpt"],
            pids=enforced["PidsLimit"] or None,
            memory_bytes=enforced["Memory"] or None,
            cpus=enforced["NanoCpus"] / 10**9 or None,
        )

    def _start_and_drain(self, name: str, output: CappedOutput) -> int:
        """An exit code cannot tell a command that failed from one that the engine stopped."""
        wanted = {"container": name, "event": ["kill", "die", "destroy"]}
        with (
            _closing(self._api.events(since=1, filters=wanted, decode=True)) as endings,
            _closing(self._api.attach(name, stream=True)) as stream,
        ):
            self._api.start(name)
            for chunk in stream:
                output.add(chunk)
            exit_code = int(self._api.wait(name)["StatusCode"])
            # The filter also lets through each name that begins with this one.
            own = (e["Action"] for e in endings if e["Actor"]["Attributes"]["name"] == name)
            if next(own, None) != "die":
                raise StoppedError
        return exit_code

    def _remove(self, name: str) -> None:
        with contextlib.suppress(docker.errors.NotFound):
            self._api.remove_container(name, force=True, v=True)


@contextlib.contextmanager
def _closing(stream: Any) -> Iterator[Any]:
    """A stream's own `close` leaves the response's file, and so its socket, open."""
    with stream._response:
        yield stream


def _give_to_nobody(folder: Path) -> None:
    """The container never runs as root, so root's files must change hands. No link is followed."""
    for _, _, files, descriptor in os.fwalk(folder):
        os.fchown(descriptor, NOBODY, NOBODY)
        for name in files:
            with contextlib.suppress(FileNotFoundError):
                os.chown(name, NOBODY, NOBODY, dir_fd=descriptor, follow_symlinks=False)
