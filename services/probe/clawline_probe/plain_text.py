"""The views as text for a terminal."""

import textwrap
from collections.abc import Iterator
from datetime import UTC, datetime

from clawline_probe.findings import english
from clawline_probe.loose import Json
from clawline_shared.text import listed, one_line

_BAR_WIDTH = 24
_MOST_LISTED = 12
_MOST_FINDINGS = 6
_WIDTH = 100


def _say(key: str, **values: object) -> str:
    words: str = english()["page"][key]
    return words.format(**values)


def _number(value: int | None) -> str:
    return "unknown" if value is None else f"{value:,}"


def _when(at_ms: int | None) -> str:
    if not at_ms or at_ms > 10**14:
        return "-"
    return datetime.fromtimestamp(at_ms / 1000, UTC).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def _wrapped(text: str, indent: int = 2) -> str:
    """Text from a file becomes one paragraph, so that it cannot pose as a line of the report."""
    margin = " " * indent
    return textwrap.fill(
        " ".join(text.split()),
        _WIDTH,
        initial_indent=margin,
        subsequent_indent=margin,
        break_long_words=False,
        break_on_hyphens=False,
    )


def probe_text(view: Json) -> str:
    blocks = (_header, _budget, _files, _skills, _platform, _controls)
    sections = ["\n".join(block(view)) for block in blocks]
    findings = findings_text(view["findings"][:_MOST_FINDINGS]) or _wrapped(_say("no_findings"))
    if rest := [finding["code"] for finding in view["findings"][_MOST_FINDINGS:]]:
        codes = ", ".join(dict.fromkeys(rest))
        findings += "\n" + _wrapped(f"And {len(rest)} more, in --json and on the page: {codes}.")
    return "\n\n".join([*filter(None, sections), f"Findings\n{findings}"])


def _header(view: Json) -> Iterator[str]:
    openclaw, meta = view["openclaw"], view["sessionMeta"]
    version = openclaw["version"] or openclaw["generation"]
    yield one_line(f"Agent {view['agentId']}, session {view['sessionKey']}, OpenClaw {version}")
    basis = _say("basis_predicted")
    if not view["predicted"]:
        basis = _say("basis_recorded", when=_when(view["reportGeneratedAt"]))
        basis += f" stopReason: {meta['stopReason'] or '-'}."
    source = view["systemPromptSource"] + (", verified" if view["systemPromptVerified"] else "")
    yield _wrapped(f"{basis} Prompt mode: {view['promptMode']}. Text: {source}.")
    yield _wrapped(f"Workspace: {view['workspaceDir']}")
    if purpose := view["purpose"]:
        name = f"{purpose['name']}: " if purpose["name"] else ""
        yield ""
        yield _wrapped(f'{name}"{purpose["quote"]}"')
        yield _wrapped(_say("purpose_label", file=purpose["file"], line=purpose["line"]))


def _budget(view: Json) -> Iterator[str]:
    totals = view["totals"]
    yield f"{totals['tokens']:,} {_say('total' if totals['complete'] else 'total_partial')}"
    for row in view["breakdown"]:
        bar = "#" * round((row["percent"] or 0) / 100 * _BAR_WIDTH)
        tokens = ("~" if row["fromSize"] else "") + _number(row["tokens"])
        who = _say(f"who_{row['id']}")
        yield f"  {row['label']:<20}{tokens:>9}  {bar:<{_BAR_WIDTH}}  {who}"


def _files(view: Json) -> Iterator[str]:
    yield f"{'Project Context':<25}{'raw':>10}{'injected':>10}{'tokens':>8}"
    for file in view["projectContext"]:
        sizes = f"{file['rawChars']:>10,}{file['injectedChars']:>10,}{file['tokens']:>8,}"
        reason = english()["reasons"].get(file["reason"], "")
        yield f"  {one_line(file['name']):<15}{file['state']:<8}{sizes}  {reason}".rstrip()
        for rule in (file["lost"] or {"rules": []})["rules"][:3]:
            yield f"      lost, line {rule['line']}: {one_line(rule['text'], 76)}"
    if present := [item["name"] for item in view["workspaceMap"] if item["exists"]]:
        yield _wrapped(f"Never injected: {listed(present)}")


def _skills(view: Json) -> Iterator[str]:
    names, absent = [skill["name"] for skill in view["skillsDetail"]], view["absentSkills"]
    yield f"Skills: {len(names)} listed, {len(absent)} absent"
    yield _wrapped(_say("skills_note"))
    if names:
        yield _wrapped(listed(names, _MOST_LISTED))
    own = [skill for skill in absent if not skill["shipped"]]
    for skill in own[:_MOST_LISTED]:
        yield _wrapped(f"- {skill['name']}: {skill['explanation']}")
    if rest := len(absent) - len(own[:_MOST_LISTED]):
        yield f"  --json and the page give the reasons for {rest} more."


def _platform(view: Json) -> Iterator[str]:
    named = view["platformSections"]
    if names := [one["name"] for one in named if one["textId"] or one["chars"] is None]:
        yield "OpenClaw's sections"
        yield _wrapped(", ".join(dict.fromkeys(names)))
    if tools := [tool["name"] for tool in view["toolsDetail"]]:
        yield f"\nTool schemas: {len(tools)}. {_say('tools_note')}"
        yield _wrapped(listed(tools, 2 * _MOST_LISTED))


def _controls(view: Json) -> Iterator[str]:
    if view["controls"]:
        yield _say("controls_note")
    for control in view["controls"]:
        settings = "; ".join(control["settings"]) or _say(f"{control['id']}_default")
        yield _wrapped(f"{_say(control['id'])}: {settings}")


def findings_text(findings: list[Json]) -> str:
    lines = []
    for finding in findings:
        place = ":".join(str(one) for one in (finding["file"], finding["line"]) if one)
        tokens = f"({finding['tokens']:,} tokens)" if finding["tokens"] else ""
        title = one_line(f"{finding['code']} {place} {tokens}", 1_000)
        lines += [f"  {finding['severity']:<8}{title}", _wrapped(finding["message"], 10)]
        lines.append(_wrapped(f"Fix: {finding['fix']}", 10))
    return "\n".join(lines)


def check_text(view: Json) -> str:
    lines = []
    for agent in view["agents"]:
        total = _say("total" if agent["complete"] else "total_partial")
        lines.append(f"{agent['agentId']}: {agent['tokens']:,} {total}")
        lines.append(findings_text([one for one in agent["findings"] if one["severity"] != "info"]))
    return "\n".join([*filter(None, lines), "Passed." if view["ok"] else "Failed."])


def sessions_text(view: Json) -> str:
    lines = [f"{'updated':<21}{'tokens':>8}  {'stopReason':<12}{'harness':<9}session"]
    for session in view["sessions"]:
        harness = {True: "changed", False: "same", None: "-"}[session["harnessChanged"]]
        lines.append(
            f"{_when(session['updatedAt']):<21}{_number(session['totalTokens']):>8}  "
            f"{one_line(session['stopReason'] or '-'):<12}{harness:<9}{one_line(session['key'])}"
        )
        notes = (session["workspaceDir"], session["errorMessage"])
        lines += (f"{'':<52}{one_line(note)}" for note in notes if note)
    return "\n".join([*lines, f"{len(view['sessions'])} of {view['total']:,} sessions"])


def history_text(view: Json) -> str:
    lines = []
    for step in view["changes"]:
        series = _say(f"series_{step['series']}")
        span = f"{step['from']}..{step['to']}"
        lines.append(f"\n{_when(step['at'])}  {series}  {span}  {step['tokens']:+,} tokens")
        for part in step["parts"]:
            lines.append(
                f"  {one_line(part['name'])}: {part['change']}, {part['tokens']:+,} tokens"
            )
            lines += (f"    {line}" for line in part["diff"])
        if broken := step["cacheBreak"]:
            lines.append(_wrapped(_say("cache_break", **broken)))
    return "\n".join(lines).lstrip("\n") or _say("no_history")
