"""Publishes a turn's staged files, all or none, and keeps a receipt either way."""

import functools
import json
import os
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from jsonschema.protocols import Validator

from clawline_ingest.parsing import MAX_BYTES
from clawline_ingest.verdict import Accepted, Refused, is_lines, judge, validator_of
from clawline_shared.blobs import Blobs, reference
from clawline_shared.contracts.core import Scope
from clawline_shared.contracts.jobs import Ingest, Ingested, Rejection
from clawline_shared.contracts.outputs import CONTRACTS, QUESTION, Output, Question, schema_of
from clawline_shared.errors import ClawlineError
from clawline_shared.files import read_untrusted, remove_tree, sync_folder, write_atomically
from clawline_shared.layout import STAGING, Layout
from clawline_shared.redaction import mask_secrets

RECEIPTS = ".orchestrator-ingest"
_EXCERPT = 500


@dataclass(frozen=True)
class _Staged:
    name: str
    raw: bytes | None
    verdict: Accepted | Refused


def ingest(layout: Layout, scope: Scope, work: Ingest) -> Ingested:
    """Safe to repeat: a turn's bytes are read once, and a repeat judges the kept copy."""
    root = layout.artifacts(*scope.parts)
    contract = CONTRACTS[work.duty]
    files: dict[str, type[Output]] = {QUESTION: Question} if work.asked else contract.files
    kept = root / STAGING / f"turn-{work.turn}"
    staged = [
        _judge(layout.worktree(*scope.parts), kept, name, model) for name, model in files.items()
    ]
    identity = {
        "agent": contract.agent,
        **scope.model_dump(),
        "turn": work.turn,
        "time": datetime.now(UTC).isoformat(),
    }
    rejections = [
        _record_failure(root / RECEIPTS, identity, each, each.verdict)
        for each in staged
        if isinstance(each.verdict, Refused)
    ]
    if rejections:
        return Ingested(rejections=rejections)

    accepted = {each.name: each.verdict for each in staged if isinstance(each.verdict, Accepted)}
    artifacts = {name: Blobs(layout.blobs).put(each.data) for name, each in accepted.items()}
    _publish(root / "output", {name: each.data for name, each in accepted.items()})
    receipt = [
        {
            "path": each.name,
            "raw_sha256": reference(each.raw or b"").sha256,
            **artifacts[each.name].model_dump(),
            "cleaning": accepted[each.name].cleaning,
        }
        for each in staged
    ]
    write_atomically(root / RECEIPTS / "receipt.json", _json({**identity, "files": receipt}))
    return Ingested(artifacts=artifacts)


@functools.cache
def _validator(model: type[Output]) -> Validator:
    return validator_of(schema_of(model))


def _judge(folder: Path, kept: Path, name: str, model: type[Output]) -> _Staged:
    if (kept / name).exists():
        raw = (kept / name).read_bytes()
    else:
        try:
            raw = read_untrusted(folder, f"{STAGING}/{name}", MAX_BYTES)
        except ClawlineError as error:
            return _Staged(name, None, Refused(error.code, [error.message]))
        write_atomically(kept / name, raw)
    return _Staged(name, raw, judge(raw, _validator(model), lines=is_lines(name), model=model))


def _publish(output: Path, files: dict[str, bytes]) -> None:
    if output.exists():
        return
    partial = output.with_name(".output-partial")
    remove_tree(partial)
    for name, data in files.items():
        write_atomically(partial / name, data)
    partial.rename(output)
    sync_folder(output.parent)


def _record_failure(
    receipts: Path, identity: dict[str, Any], staged: _Staged, refused: Refused
) -> Rejection:
    errors = [mask_secrets(error) for error in refused.errors]
    rejection = Rejection(path=staged.name, code=refused.code, errors=errors)
    # Masked before it is cut, so that the cut cannot leave half a secret unrecognised.
    start = (staged.raw or b"")[: 16 * _EXCERPT].decode(errors="replace")
    record = {
        **identity,
        **rejection.model_dump(),
        "raw_sha256": None if staged.raw is None else reference(staged.raw).sha256,
        "excerpt": mask_secrets(start)[:_EXCERPT],
    }
    failure = receipts / f"{staged.name}.failure.json"
    if not failure.exists() or json.loads(failure.read_bytes())["turn"] != identity["turn"]:
        receipts.mkdir(parents=True, exist_ok=True)
        with (receipts / "validation-errors.jsonl").open("ab") as log:
            log.write(_json(record))
            log.flush()
            os.fsync(log.fileno())
        write_atomically(failure, _json(record))
    return rejection


def _json(value: dict[str, Any]) -> bytes:
    return json.dumps(value).encode() + b"\n"
