"""Which agent and session to show: the ones that were asked for, else the likeliest."""

from dataclasses import dataclass

from clawline_probe.agent import Agent
from clawline_probe.generations import PromptMode
from clawline_probe.install import Install, agent_id
from clawline_probe.sessions import Session, default_key, load_session
from clawline_probe.stores import SessionStore
from clawline_shared.errors import ClawlineError
from clawline_shared.text import listed


@dataclass(frozen=True, kw_only=True)
class Selection:
    agent: str | None = None
    session: str | None = None
    predict: bool = False
    mode: PromptMode | None = None


def named_agent(selection: Selection, known: list[str]) -> str | None:
    key = (selection.session or "").lower().split(":")
    in_key = key[1] if key[0] == "agent" and len(key) > 2 else None
    name = agent_id(selection.agent) if selection.agent else in_key
    if name and name not in known:
        raise ClawlineError("UNKNOWN_AGENT", f"There is no agent {name}. Try: {listed(known)}.")
    if in_key and in_key != name:
        raise ClawlineError("UNKNOWN_SESSION", f"{selection.session} is no session of {name}.")
    return name


def choose_session(store: SessionStore, agent: str, selection: Selection) -> Session:
    if not selection.session:
        return load_session(store, default_key(store, agent))
    wanted = selection.session.strip()
    spellings = (wanted, wanted.lower(), f"agent:{agent}:{wanted.lower()}")
    key = next((key for key in spellings if store.entry(key)), None)
    if not key and not selection.predict:
        newest = listed(store.session_keys(), 3) or "none"
        raise ClawlineError(
            "UNKNOWN_SESSION", f"Agent {agent} has no session {wanted}. Its newest: {newest}."
        )
    return load_session(store, key or spellings[1 if wanted.lower().startswith("agent:") else 2])


def open_agent(install: Install, selection: Selection) -> tuple[Agent, Session]:
    """With no choice made: the default agent, unless only another has ever run."""
    known = install.agent_ids
    have_run = (name for name in known if install.disk.status(install.store_path(name)))
    name = named_agent(selection, known) or next(have_run, known[0])
    store = install.store(name)
    try:
        session = choose_session(store, name, selection)
        placed = session if session.report else load_session(store, default_key(store, name))
    except ClawlineError as error:
        if error.code == "STORE_UNREADABLE":
            install.unreadable(install.store_path(name), error)
        elif not any(finding.code == "STORE_UNREADABLE" for finding in install.findings):
            raise
        session = placed = Session(selection.session or f"agent:{name}:main", {})
    return Agent(install, name, placed), session
