"""What the command line and the server ask of the probe."""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from clawline_probe.agent import Agent
from clawline_probe.analysis import analyse, predicted
from clawline_probe.disk import Disk
from clawline_probe.drift import changes_since, recorded_files
from clawline_probe.findings import Finding, worst_first
from clawline_probe.generations import default_mode
from clawline_probe.harness import Harness
from clawline_probe.history import History
from clawline_probe.install import Install, Target
from clawline_probe.layers import layer_size
from clawline_probe.masking import Masker
from clawline_probe.selection import Selection, open_agent
from clawline_probe.sessions import Session, load_session
from clawline_probe.snapshots import take_snapshot
from clawline_probe.stores import SessionStore
from clawline_shared.errors import ClawlineError

if TYPE_CHECKING:
    from clawline_probe.gateway import Remote

# Of a past run's findings, those that still say something about the next.
_LASTING = ("TOOLS_HEAVY",)


@dataclass(frozen=True)
class SessionPage:
    total: int
    # Each with whether the harness has changed since, if that can be told.
    sessions: list[tuple[Session, bool | None]]
    mask: Masker


@dataclass(frozen=True)
class Verdict:
    agent_id: str
    tokens: int
    # False if no run has yet shown the size of OpenClaw's sections and of the tool schemas.
    complete: bool
    findings: list[Finding]
    mask: Masker


@dataclass(frozen=True)
class Probe:
    target: Target
    history_folder: Path | None = None
    # All that was read, by which a caller can tell how long a result holds.
    disk: Disk = field(default_factory=Disk)

    def harness(self, selection: Selection) -> Harness:
        if self.target.gateway_url:
            from clawline_probe.gateway import analyse_remote

            harness = analyse_remote(self._remote(selection), selection)
            self._remember(harness, None)
            return harness
        with self._install() as install:
            agent, session = open_agent(install, selection)
            harness = analyse(agent, session, selection)
            self._remember(harness, agent)
            return harness

    def history(self, harness: Harness) -> History:
        if not self.history_folder:
            raise ClawlineError("HISTORY_UNAVAILABLE", "This probe keeps no history.")
        place = self.target.gateway_url or self.target.workspace or self.target.state
        scope = [harness.mask(str(place)), harness.agent_id, harness.session.kind]
        return History(self.history_folder, json.dumps(scope))

    def sessions(
        self, selection: Selection, *, search: str, offset: int, limit: int
    ) -> SessionPage:
        def page(store: SessionStore) -> tuple[int, list[Session]]:
            keys = [key for key in store.session_keys() if search.lower() in key.lower()]
            return len(keys), [load_session(store, key) for key in keys[offset : offset + limit]]

        if self.target.gateway_url:
            from clawline_probe.gateway import remote_store

            total, sessions = page(remote_store(self._remote(selection), selection)[1])
            return SessionPage(total, [(session, None) for session in sessions], Masker())
        with self._install() as install:
            agent, _ = open_agent(install, selection)
            total, sessions = page(install.store(agent.id))
            for fault in install.findings:
                if fault.code in ("STATE_MISSING", "STORE_UNREADABLE") and not total:
                    raise ClawlineError(fault.code, fault.advice)
            rows = [(session, _has_changed(agent, session)) for session in sessions]
            return SessionPage(total, rows, Masker(install.config.secrets))

    def check(self, selection: Selection, budget: int | None) -> list[Verdict]:
        """Judge the files as they are now: for every agent, unless one is named."""
        if self.target.gateway_url:
            agents = self.harness(selection).agents
        else:
            with self._install() as install:
                agents = list(install.entries)
        one_only = selection.agent or selection.session or self.target.workspace
        selections = [selection] if one_only else [replace(selection, agent=a) for a in agents]
        return [self._verdict(one, budget) for one in selections]

    def _verdict(self, selection: Selection, budget: int | None) -> Verdict:
        now = last = self.harness(replace(selection, predict=not self.target.gateway_url))
        tokens, findings = now.tokens, list(now.findings)
        if not now.report and now.session.report and not selection.predict:
            last = self.harness(selection)
            tokens += layer_size(last.parts, "core")[1] + layer_size(last.parts, "tools_schema")[1]
            findings += [finding for finding in last.findings if finding.code in _LASTING]
        if budget is not None and tokens > budget:
            values = {"tokens": tokens, "budget": budget}
            findings.append(Finding("OVER_BUDGET", values, tokens=tokens - budget))
        return Verdict(now.agent_id, tokens, bool(last.report), worst_first(findings), now.mask)

    @contextmanager
    def _install(self) -> Iterator[Install]:
        with ExitStack() as cleanup:
            yield Install(self.target, self.disk, cleanup)

    def _remote(self, selection: Selection) -> "Remote":
        from clawline_probe.gateway import fetch_remote  # aiohttp is slow to import.

        if selection.predict:
            raise ClawlineError("NOT_LOCAL", "A prediction needs the files. Use --state-dir.")
        key = selection.session if (selection.session or "").startswith("agent:") else None
        return fetch_remote(self.target.gateway_url or "", self.target.environment, key)

    def _remember(self, harness: Harness, agent: Agent | None) -> None:
        """A what-if for another version is not history, and nor is an install read in part."""
        if not self.history_folder or self.target.version or harness.error:
            return
        history, session = self.history(harness), harness.session
        try:
            if agent and agent.workspace.exists:
                # Bundled skills are left out, since whether they are found depends on PATH.
                forecast = agent.forecast(session.kind)
                own = {skill.name for skill in forecast.skills if not skill.shipped}
                listings = [listing for listing in forecast.listings if listing.name in own]
                forecast = replace(forecast, listings=listings)
                files = predicted(agent, session, forecast, default_mode(session.kind))
                mask = Masker(agent.install.config.secrets, files.files)
                history.record(
                    "files", time.time_ns() // 10**6, take_snapshot(files.parts, (), mask)
                )
            if report := harness.report:
                run = take_snapshot(harness.parts, report.tools.entries, harness.mask)
                history.record("runs", report.generated_at, run)
        except ClawlineError as error:
            fault = Finding(error.code, {"cause": error.message})
            harness.findings = worst_first([*harness.findings, fault])


def _has_changed(agent: Agent, session: Session) -> bool | None:
    files = recorded_files(agent, session.report) if session.report else []
    changes = changes_since(agent, session, files, {})
    return None if changes is None else bool(changes)
