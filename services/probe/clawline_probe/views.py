"""Results as JSON, masked. The first fields are TraceFlow's, whose two routes the probe serves."""

from collections.abc import Callable, Iterable
from dataclasses import asdict

from clawline_probe.findings import Finding, english, fill
from clawline_probe.harness import Harness, ListedSkill
from clawline_probe.history import Step
from clawline_probe.layers import LAYERS, Part
from clawline_probe.loose import Json, count_at, table_at
from clawline_probe.prefix import PrefixBreak
from clawline_probe.probing import SessionPage, Verdict
from clawline_probe.project_context import ContextFile, in_display_order
from clawline_probe.sessions import Session
from clawline_probe.skill_search import Skill
from clawline_probe.texts import has_file, has_text, prompt_text
from clawline_shared.text import one_line

_MOST_NAMED_LINES = 100


def probe_view(harness: Harness, *, texts: bool = True) -> Json:
    """Without `texts`, all that is large is left for `text_views` to give on demand."""
    report, session, recording = harness.report, harness.session, harness.recording
    files = [file.entry.model_dump(by_alias=True) for file in harness.files if file.entry]
    tool_parts = [part for part in harness.parts if part.layer == "tools_schema"]
    tools = zip(report.tools.entries if report else (), tool_parts, strict=True)
    view = {
        "ok": harness.error is None,
        **({"error": harness.error} if harness.error else {}),
        "sessionKey": session.key,
        "sessionId": session.id or None,
        "agentId": harness.agent_id,
        "reportSource": report.source if report else "prediction",
        "reportGeneratedAt": report.generated_at if report else None,
        "model": harness.model,
        "provider": report.provider if report else None,
        "workspaceDir": harness.workspace,
        "breakdown": _breakdown(harness),
        "workspaceFiles": files,
        "injectedWorkspaceFiles": files,
        "skillsDetail": [_listed_skill(n, one) for n, one in enumerate(harness.listed_skills)],
        "toolsDetail": [e.model_dump(by_alias=True) | _part(harness, part) for e, part in tools],
        "toolsSummary": {
            "listChars": report.tools.list_chars if report else None,
            "schemaChars": report.tools.schema_chars if report else None,
            "entryCount": len(report.tools.entries) if report else None,
        },
        "systemPromptSource": harness.source,
        "sessionMeta": _session(
            session, None if harness.changes is None else bool(harness.changes)
        ),
        "findings": [_finding(finding) for finding in harness.findings],
        "systemPromptVerified": bool(recording and recording.verified),
        "systemPromptOrigin": recording.origin if recording else None,
        "predicted": report is None,
        "promptMode": harness.mode,
        "openclaw": {"version": harness.version, "generation": harness.generation.name},
        "agents": harness.agents,
        "totals": {
            "chars": sum(part.chars or 0 for part in harness.parts),
            "tokens": harness.tokens,
            "complete": report is not None,
            "contextTokens": harness.context_tokens,
        },
        "caps": {"perFile": harness.caps.per_file, "total": harness.caps.total},
        "purpose": _purpose(harness),
        "projectContext": [_file(harness, file) for file in in_display_order(harness.files)],
        "absentSkills": [_absent_skill(skill) for skill in harness.absent_skills],
        "platformSections": [_part(harness, p) for p in harness.parts if p.layer == "core"],
        "workspaceMap": [asdict(item) for item in harness.workspace_map],
        "controls": [asdict(control) for control in harness.controls],
        "cacheBreak": _prefix_break(harness.prefix_break, harness.mask),
    }
    masked: Json = harness.mask.deep(view | (_large_fields(harness) if texts else {}))
    return masked


def analysis_view(harness: Harness) -> Json:
    view = {
        "hasSkillBlocks": bool(harness.listed_skills),
        "skillBlockCount": len(harness.listed_skills),
        "hasToolsList": any(part.name == "Tooling" for part in harness.parts),
        "hasProjectContext": any(file.injected_chars for file in harness.files),
        "recommendations": [one.advice for one in harness.findings],
        "findings": [_finding(finding) for finding in harness.findings],
    }
    masked: Json = harness.mask.deep(view)
    return masked


def sessions_view(page: SessionPage) -> Json:
    rows = [_session(session, changed) for session, changed in page.sessions]
    return {"total": page.total, "sessions": page.mask.deep(rows)}


def history_view(steps: Iterable[Step]) -> Json:
    return {
        "changes": [
            {
                "series": step.after.series,
                "from": step.before.snapshot,
                "to": step.after.snapshot,
                "at": step.after.at_ms,
                "tokens": step.difference.tokens,
                "parts": [asdict(change) for change in step.difference.changes],
                "cacheBreak": _prefix_break(step.difference.prefix_break, str),
            }
            for step in steps
        ]
    }


def check_view(verdicts: list[Verdict]) -> Json:
    findings = [finding for verdict in verdicts for finding in verdict.findings]
    return {
        "ok": all(finding.severity != "error" for finding in findings),
        "agents": [
            {
                "agentId": verdict.agent_id,
                "tokens": verdict.tokens,
                "complete": verdict.complete,
                "findings": verdict.mask.deep([_finding(one) for one in verdict.findings]),
            }
            for verdict in verdicts
        ],
    }


def _large_fields(harness: Harness) -> Json:
    def joined(wanted: Callable[[Part], bool]) -> str:
        return "".join(part.text or "" for part in harness.parts if wanted(part)).lstrip("\n")

    listings = [one.listing for one in harness.listed_skills if one.listing]
    return {
        "systemPromptMarkdown": prompt_text(harness),
        "workspaceFileContents": [
            {
                "name": file.name,
                "path": file.source.path,
                "content": file.source.content or "",
                "truncated": file.state == "cut",
                **({"mtimeMs": file.source.saved_ms} if file.source.saved_ms else {}),
                **({"readError": error} if (error := _read_error(file)) else {}),
            }
            for file in harness.files
            if file.entry
        ],
        "sections": {
            "fromTranscript": harness.source == "transcript",
            "coreText": joined(lambda part: part.layer == "core"),
            "projectContextText": joined(lambda part: part.layer == "workspace"),
            "toolsListText": joined(lambda part: (part.layer, part.name) == ("core", "Tooling")),
            "skillBlocks": [{"name": one.name, "content": one.block} for one in listings],
        },
        "skillsSnapshot": table_at(harness.session.entry, "skillsSnapshot") or None,
        "sessionsJsonEntry": harness.session.entry or None,
    }


def _read_error(file: ContextFile) -> str | None:
    absent = "Not found here" if file.source.content is None else None
    return file.source.read_error or file.source.refusal or absent


def _breakdown(harness: Harness) -> list[Json]:
    rows = []
    for layer, label in LAYERS.items():
        chars, tokens = harness.size(layer) or (None, None)
        percent = None if tokens is None else round(100 * tokens / (harness.tokens or 1), 1)
        sized = [part for part in harness.parts if part.layer == layer and part.chars]
        rows.append(
            {"id": layer, "label": label, "chars": chars, "tokens": tokens, "percent": percent}
            | {"fromSize": any(part.text is None for part in sized)}
        )
    return rows


def _finding(finding: Finding) -> Json:
    return {
        "code": finding.code,
        "severity": finding.severity,
        "message": finding.message,
        "fix": finding.fix,
        "file": finding.file,
        "line": finding.line,
        "tokens": finding.tokens,
        "values": dict(finding.values),
    }


def _session(session: Session, changed: bool | None) -> Json:
    report, counts = session.report, ("inputTokens", "outputTokens", "totalTokens")
    return {
        "key": session.key,
        "kind": session.kind,
        "updatedAt": count_at(session.entry, "updatedAt"),
        "workspaceDir": report.workspace_dir if report else None,
        "hasReport": report is not None,
        **{name: count_at(session.entry, name) for name in counts},
        "stopReason": session.stop_reason,
        "errorMessage": session.error_message,
        "harnessChanged": changed,
    }


def _purpose(harness: Harness) -> Json | None:
    if not (purpose := harness.purpose):
        return None
    return {
        "name": purpose.name,
        "quote": one_line(harness.mask(purpose.quote), 280),
        "file": purpose.file.name,
        "line": purpose.line,
        "generatedBy": "Clawline",
    }


def _part(harness: Harness, part: Part) -> Json:
    text_id = f"part:{harness.parts.index(part)}" if part.text else None
    return {"name": part.name, "chars": part.chars, "tokens": part.tokens, "textId": text_id}


def _file(harness: Harness, file: ContextFile) -> Json:
    source = file.source
    part = next((p for p in harness.parts if (p.layer, p.name) == ("workspace", source.path)), None)
    return {
        "name": file.name,
        "path": source.path,
        "localPath": str(source.local) if source.local and source.saved_ms else None,
        "state": file.state,
        "reason": file.reason,
        "rawChars": file.raw_chars,
        "injectedChars": file.injected_chars,
        "cap": harness.caps.of(file.name),
        "tokens": part.tokens if part else 0,
        "changed": any(change.local == source.local for change in harness.changes or []),
        "lost": _lost(harness, file),
        "textId": f"file:{harness.files.index(file)}" if has_text(file) else None,
        "sentTextId": _part(harness, part)["textId"] if part else None,
    }


def _lost(harness: Harness, file: ContextFile) -> Json | None:
    if not (loss := file.loss):
        return None
    lines = harness.mask(file.source.content or "").split("\n")

    def quoted(numbers: list[int]) -> list[Json]:
        return [{"line": n, "text": one_line(lines[n - 1])} for n in numbers[:_MOST_NAMED_LINES]]

    return {
        "lines": loss.line_count,
        "ranges": loss.ranges[:_MOST_NAMED_LINES],
        "tokens": loss.tokens,
        "headings": quoted(loss.headings),
        "rules": quoted(loss.rules),
    }


def _listed_skill(place: int, one: ListedSkill) -> Json:
    return {
        "name": one.skill.name,
        "blockChars": one.chars,
        "tokens": Part("skills", "", one.chars, one.listing.block if one.listing else None).tokens,
        "description": one.listing.description if one.listing else None,
        "source": one.skill.source,
        "localPath": str(one.skill.local) if one.skill.local else None,
        "fileBytes": one.skill.file_bytes,
        "textId": f"skill:{place}" if has_file(one.skill) else None,
    }


def _absent_skill(skill: Skill) -> Json:
    return {
        "name": skill.name,
        "source": skill.source,
        "shipped": skill.shipped,
        "localPath": str(skill.local),
        "line": skill.line,
        "reason": skill.absent,
        "detail": skill.detail,
        "explanation": fill(english()["reasons"][skill.absent], {"detail": skill.detail}),
    }


def _prefix_break(broken: PrefixBreak | None, mask: Callable[[str], str]) -> Json | None:
    if not broken:
        return None
    return {
        "part": broken.part,
        "line": broken.line,
        "before": one_line(mask(broken.before)),
        "after": one_line(mask(broken.after)),
        "tokensBefore": broken.tokens_before,
        "tokensAfter": broken.tokens_after,
    }
