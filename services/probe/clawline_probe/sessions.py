"""One session of an agent, as its store has it."""

from dataclasses import dataclass
from pathlib import PurePath

from clawline_probe.generations import SessionKind, session_kind
from clawline_probe.loose import count_at, text_at
from clawline_probe.relocation import recorded_path
from clawline_probe.report import Report, parse_report
from clawline_probe.stores import Entry, SessionStore
from clawline_shared.errors import ClawlineError

_MOST_TRIED = 50


@dataclass(frozen=True)
class Session:
    key: str
    entry: Entry
    report: Report | None = None
    report_error: str | None = None
    stop_reason: str | None = None
    error_message: str | None = None

    @property
    def id(self) -> str:
        return text_at(self.entry, "sessionId")

    @property
    def kind(self) -> SessionKind:
        return session_kind(self.key, self.entry.get("chatType"))

    @property
    def folder(self) -> PurePath | None:
        """Its own working folder, if it was given one."""
        named = text_at(self.entry, "spawnedCwd")
        return recorded_path(named) if named else None

    @property
    def workspace(self) -> PurePath | None:
        """Where its last run found the agent's files. `workspaceDir` may name its own folder."""
        if not self.report:
            return None
        first_paths = [file.path for file in self.report.injected_workspace_files[:1] if file.path]
        if first_paths:
            return recorded_path(first_paths[0]).parent
        return recorded_path(self.report.workspace_dir) if self.report.workspace_dir else None

    @property
    def skills_prompt(self) -> str:
        return text_at(self.entry, "skillsSnapshot", "prompt")

    @property
    def context_tokens(self) -> int | None:
        return count_at(self.entry, "contextTokens")


def load_session(store: SessionStore, key: str) -> Session:
    entry = store.entry(key)
    report = report_error = None
    try:
        if entry.get("systemPromptReport"):
            report = parse_report(entry["systemPromptReport"])
    except ClawlineError as error:
        report_error = error.message
    reply = store.last_reply(entry) if entry else {}
    error_message = text_at(reply, "errorMessage") or text_at(entry, "lastRunError") or None
    stop_reason = text_at(reply, "stopReason") or None
    return Session(key, entry, report, report_error, stop_reason, error_message)


def default_key(store: SessionStore, agent: str) -> str:
    """The agent's main session if it has run, else the newest one that has."""
    main = f"agent:{agent}:main"
    keys = [main, *store.session_keys()[:_MOST_TRIED]]
    with_report = (key for key in keys if store.entry(key).get("systemPromptReport"))
    return next(with_report, None) or next((key for key in keys if store.entry(key)), main)
