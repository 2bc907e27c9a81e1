"""Commits and files between nodes that share no disk, through JetStream's Object Store.

Commits go as a git bundle of what the other side lacks. The home node has everything: a worker
node fetches a job's inputs from it, and sends it the outputs before it reports the result.
"""

import asyncio
import contextlib
import io
import re
import secrets
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import nats.errors
from filelock import AsyncFileLock
from nats.js.object_store import ObjectStore

from clawline_shared.blobs import Blobs, reference
from clawline_shared.bus import subjects
from clawline_shared.bus.connection import Bus, cancellable
from clawline_shared.bus.worker import Handler, Lease
from clawline_shared.contracts.core import Blob, Record
from clawline_shared.contracts.jobs import Done, Job, Result
from clawline_shared.contracts.transfer import Parcel, Wanted
from clawline_shared.errors import ClawlineError
from clawline_shared.files import write_atomically
from clawline_shared.git import decode
from clawline_shared.logs import log
from clawline_shared.mirror import Mirror

_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_INTERRUPTED = "TRANSFER_INTERRUPTED"
_HAVES = 100
# A download has no end of its own if its object vanishes. It gets this, and time for its size.
_LEAST_SECONDS = 20
_BYTES_A_SECOND = 100_000
# A request is repeated until it is answered, so its outcome is remembered for a while.
_REMEMBER_SECONDS = 60
# What a run's artifact root holds beside the host's working files.
_EVIDENCE = ("brief-*.md", "output-*.log", "output/*", ".agent-raw/*/*", ".orchestrator-ingest/*")


def far_from_home(bus: Bus, handler: Handler) -> Handler:
    """The handler as a worker node runs it."""
    courier = Courier(bus)

    async def handle(lease: Lease, work: Any) -> Result:
        await _until_through(lambda: courier.fetch(lease.job))
        result = await handler(lease, work)
        await _until_through(lambda: courier.send(lease.job, result))
        return result

    return handle


async def _until_through(attempt: Callable[[], Awaitable[None]]) -> None:
    """The job's lease and deadline are what bound this."""
    while True:
        try:
            return await attempt()
        except ClawlineError as error:
            if error.code != _INTERRUPTED:
                raise
            log().warning("transfer.interrupted", cause=error.message)
        await asyncio.sleep(1)


class Courier:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._layout = bus.settings.layout
        self._blobs = Blobs(self._layout.blobs)
        self._asked: dict[str, asyncio.Task[Parcel]] = {}

    async def serve(self) -> None:
        """Answer worker nodes, on the home node."""

        async def on_fetch(wanted: Wanted) -> Parcel:
            return await self._once(wanted.parcel, lambda: self._pack(wanted.parcel, wanted.haves))

        async def on_send(parcel: Parcel) -> Done:
            await self._once(parcel, lambda: self._unpack(parcel))
            return Done()

        await self._bus.answer(subjects.transfer("fetch"), Wanted, on_fetch)
        await self._bus.answer(subjects.transfer("send"), Parcel, on_send)

    async def fetch(self, job: Job) -> None:
        mirror, (hashes, blobs) = self._mirror(job.repository), _named_in(job.work)
        here = await _among(mirror, hashes, "commit", "tree", "blob")
        commits = [each for each in hashes if each not in here]
        blobs = [blob for blob in blobs if not self._blobs.path(blob).exists()]
        if commits or blobs:
            wanted = Wanted(parcel=_parcel(job, commits, blobs), haves=await _tips(mirror))
            await self._unpack(await self._bus.insist(subjects.transfer("fetch"), wanted, Parcel))

    async def send(self, job: Job, result: Result) -> None:
        given, _ = _named_in(job.work)
        hashes, blobs = _named_in(result)
        root, files = self._layout.artifacts(*job.scope.parts), {}
        if job.work.kind != "close":
            paths = [path for pattern in _EVIDENCE for path in root.glob(pattern) if path.is_file()]
            files = {str(p.relative_to(root)): self._blobs.put(p.read_bytes()) for p in paths}
        commits = [each for each in hashes if each not in given]
        if commits or blobs or files:
            parcel = _parcel(job, commits, [*{*blobs, *files.values()}]).but(files=files)
            await self._bus.insist(subjects.transfer("send"), await self._pack(parcel, given), Done)

    async def _once(self, parcel: Parcel, do: Callable[[], Any]) -> Parcel:
        if parcel.id not in self._asked:
            task = self._asked[parcel.id] = asyncio.create_task(do())
            later = asyncio.get_running_loop().call_later
            task.add_done_callback(lambda _: later(_REMEMBER_SECONDS, self._asked.pop, parcel.id))
        return await asyncio.shield(self._asked[parcel.id])

    async def _pack(self, parcel: Parcel, haves: list[str]) -> Parcel:
        mirror, shallow = self._mirror(parcel.repository), []
        commits = await _among(mirror, parcel.commits, "commit")
        async with self._store() as store:
            if commits:
                with tempfile.TemporaryDirectory(dir=mirror.path) as folder:
                    await _bundle(mirror, path := Path(folder, "bundle"), commits, haves, parcel.id)
                    with path.open("rb") as file:  # noqa: ASYNC230
                        await store.put(f"{parcel.id}/bundle", file)
                if (ends := mirror.path / "shallow").exists():
                    shallow = ends.read_text().split()
            for blob in parcel.blobs:
                await store.put(f"{parcel.id}/{blob.sha256}", self._blobs.read(blob))
        return parcel.but(commits=commits, shallow=shallow)

    async def _unpack(self, parcel: Parcel) -> Parcel:
        """When this returns, all of it is on this node's disk."""
        async with self._store() as store:
            if parcel.commits:
                mirror = self._mirror(parcel.repository)
                mirror.path.mkdir(parents=True, exist_ok=True)
                with tempfile.NamedTemporaryFile(dir=mirror.path) as file:
                    await _take(store, f"{parcel.id}/bundle", file.file)  # type: ignore[arg-type]
                    file.flush()
                    await _unbundle(mirror, Path(file.name), parcel)
            for blob in parcel.blobs:
                await _take(store, f"{parcel.id}/{blob.sha256}", content := io.BytesIO())
                if reference(content.getvalue()) != blob:
                    raise ClawlineError(_INTERRUPTED, f"{blob.sha256} arrived damaged.")
                self._blobs.put(content.getvalue())
        root = self._layout.artifacts(*parcel.scope.parts)
        for name, blob in parcel.files.items():
            if not (root / name).resolve().is_relative_to(root):
                raise ClawlineError("PATH_ESCAPE", f"{name} is outside its folder.")
            write_atomically(root / name, self._blobs.read(blob))
        return parcel

    @contextlib.asynccontextmanager
    async def _store(self) -> AsyncIterator[ObjectStore]:
        try:
            with cancellable():
                yield await self._bus.streams.object_store(subjects.TRANSFER_BUCKET)
        except (nats.errors.Error, TimeoutError) as error:
            raise ClawlineError(_INTERRUPTED, repr(error)) from None

    def _mirror(self, repository: str) -> Mirror:
        return Mirror(self._layout.mirror(repository))


def _parcel(job: Job, commits: list[str], blobs: list[Blob]) -> Parcel:
    place = {"scope": job.scope, "repository": job.repository}
    return Parcel(id=secrets.token_hex(8), commits=commits, blobs=blobs, **place)


def _named_in(record: Record) -> tuple[list[str], list[Blob]]:
    """Every value that may be a commit, and every blob."""

    def leaves(value: object) -> Iterator[object]:
        if isinstance(value, Record) and not isinstance(value, Blob):
            value = vars(value)
        if isinstance(value, dict | list | tuple):
            for each in value.values() if isinstance(value, dict) else value:
                yield from leaves(each)
        else:
            yield value

    found = dict.fromkeys(leaves(record))
    hashes = [each for each in found if isinstance(each, str) and _HASH.fullmatch(each)]
    return hashes, [each for each in found if isinstance(each, Blob)]


async def _take(store: ObjectStore, name: str, into: BinaryIO) -> None:
    size = (await store.get_info(name)).size or 0
    async with asyncio.timeout(_LEAST_SECONDS + size / _BYTES_A_SECOND):
        await store.get(name, into)  # type: ignore[arg-type]
    await store.delete(name)


async def _among(mirror: Mirror, hashes: Iterable[str], *kinds: str) -> list[str]:
    """Those that the mirror has as one of these kinds of object."""
    asked = "".join(f"{each}\n" for each in hashes).encode()
    if not (asked and mirror.objects.exists()):
        return []
    rows = map(
        str.split, decode(await mirror.git("cat-file", "--batch-check", stdin=asked)).split("\n")
    )
    return [row[0] for row in rows if row[1] in kinds]


async def _tips(mirror: Mirror) -> list[str]:
    if not mirror.objects.exists():
        return []
    newest = ["--sort=-committerdate", f"--count={_HAVES}", "--format=%(objectname)"]
    return decode(await mirror.git("for-each-ref", *newest)).split()


async def _bundle(
    mirror: Mirror, file: Path, commits: list[str], haves: list[str], name: str
) -> None:
    refs = {f"refs/transfer/{name}-{number}": commit for number, commit in enumerate(commits)}
    known = [f"^{commit}" for commit in await _among(mirror, haves, "commit")]
    await _update_refs(mirror, (f"update {ref} {commit}" for ref, commit in refs.items()))
    try:
        await mirror.git("bundle", "create", "--quiet", file, *refs, *known)
    finally:
        await _update_refs(mirror, (f"delete {ref}" for ref in refs))


async def _unbundle(mirror: Mirror, file: Path, parcel: Parcel) -> None:
    async with AsyncFileLock(mirror.path / "transfer.lock"):  # A node's services share the mirror.
        await mirror.create("sha256" if len(parcel.commits[0]) == 64 else "sha1")
        if parcel.shallow:
            ends = mirror.path / "shallow"
            known = ends.read_text().split() if ends.exists() else []
            write_atomically(ends, "".join(f"{c}\n" for c in {*known, *parcel.shallow}).encode())
        await mirror.git("bundle", "unbundle", file)
        place = f"refs/clawline/{parcel.scope.workflow}"
        await _update_refs(mirror, (f"update {place}/{each} {each}" for each in parcel.commits))


async def _update_refs(mirror: Mirror, lines: Iterable[str]) -> None:
    await mirror.git("update-ref", "--stdin", stdin="".join(f"{x}\n" for x in lines).encode())
