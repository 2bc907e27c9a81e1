"""SANDBOXED_DOCKER: one hardened container for each command."""

import asyncio
import contextlib
import functools
import os
import secrets
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import docker
import docker.errors
import docker.types
import urllib3.exceptions

from clawline_shared.contracts.evidence import Limits, SandboxFacts
from clawline_shared.text import one_line
from clawline_test_runner.docker_services import ServiceGroup
from clawline_test_runner.sandbox import (
    HOME_INSIDE,
    NOBODY,
    REPO_INSIDE,
    CappedOutput,
    Command,
    Finished,
    UnavailableError,
)

Value = TypeVar("Value")

OWNER_LABEL = "clawline.owner"
_SERVICE_SECONDS = 180
_THREADS = 128


class DockerSandbox:
    def __init__(self, owner: str) -> None:
        self._owner = owner
        # A running container occupies a thread, so these must not come from the default pool.
        self._threads = ThreadPoolExecutor(_THREADS, "docker")

    @functools.cached_property
    def _api(self) -> docker.APIClient:
        return docker.from_env(max_pool_size=_THREADS).api

    @functools.cached_property
    def _cpus(self) -> int:
        return int(self._api.info()["NCPU"])

    async def identity(self, image: str) -> str:
        return await self._call(self._image_id, image)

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
            with contextlib.suppress(docker.errors.ImageNotFound):
                return str(self._api.inspect_image(image)["Id"])
            self._api.pull(image)
            return str(self._api.inspect_image(image)["Id"])
        except (docker.errors.APIError, docker.errors.InvalidRepository) as error:
            cause = one_line(str(getattr(error, "explanation", error)))
            key = f"services.{service}.image" if service else "image"
            raise UnavailableError(
                f"The image {image} cannot be pulled ({cause}). Pull it yourself, or set `{key}` "
                f"in the repository's settings{'' if service else ', or CLAWLINE_SANDBOX_IMAGE'}.",
                "IMAGE_MISSING",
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
        stream = self._api.attach(name, stream=True)
        # The stream's own `close` leaves the response's file, and so its socket, open.
        with stream._response:  # type: ignore[attr-defined]
            self._api.start(name)
            for chunk in stream:
                output.add(chunk)
        return int(self._api.wait(name)["StatusCode"])

    def _remove(self, name: str) -> None:
        with contextlib.suppress(docker.errors.NotFound):
            self._api.remove_container(name, force=True, v=True)


def _give_to_nobody(folder: Path) -> None:
    """The container never runs as root, so root's files must change hands. No link is followed."""
    for _, _, files, descriptor in os.fwalk(folder):
        os.fchown(descriptor, NOBODY, NOBODY)
        for name in files:
            with contextlib.suppress(FileNotFoundError):
                os.chown(name, NOBODY, NOBODY, dir_fd=descriptor, follow_symlinks=False)
