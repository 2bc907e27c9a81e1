"""Content by hash. Artifacts, diffs and logs travel between services as `Blob` references."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from clawline_shared.contracts.core import Blob
from clawline_shared.errors import ClawlineError
from clawline_shared.files import write_atomically


def reference(data: bytes) -> Blob:
    return Blob(sha256=hashlib.sha256(data).hexdigest(), size=len(data))


@dataclass(frozen=True)
class Blobs:
    folder: Path

    def path(self, blob: Blob) -> Path:
        return self.folder / blob.sha256[:2] / blob.sha256

    def put(self, data: bytes) -> Blob:
        blob = reference(data)
        write_atomically(self.path(blob), data)
        return blob

    def read(self, blob: Blob) -> bytes:
        path = self.path(blob)
        if path.is_file() and reference(data := path.read_bytes()) == blob:
            return data
        raise ClawlineError(
            "EVIDENCE_ALTERED",
            f"{path} is missing or altered, or is a log older than CLAWLINE_KEEP_DAYS. "
            "Run `clawline audit`.",
        )
