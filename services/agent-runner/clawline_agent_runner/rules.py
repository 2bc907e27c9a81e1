"""What each agent is told before any task: its role's rules, and the team's."""

from importlib import resources

from clawline_shared.contracts.core import Agent
from clawline_shared.credentials import ticket_for
from clawline_shared.errors import ClawlineError
from clawline_shared.settings import Settings

# In UTF-16 units, as OpenClaw counts. It would cut the middle out of a longer file.
RULES_LIMIT = 20_000


def rules_of(agent: Agent, settings: Settings) -> str:
    names = [agent] if agent is Agent.MANAGER else [agent, "every-worker"]
    roles = resources.files(__package__) / "roles"
    parts = [(roles / f"{name}.md").read_text("utf-8") for name in names]
    if own := "\n\n".join(filter(None, map(_team_rules(settings).get, names))):
        parts.append(f"## The team's own rules\n\n{own}\n")
    if agent is Agent.MANAGER:
        parts.append(f"Your ticket: {ticket_for(settings.layout, agent)}\n")
    rules = "\n".join(parts)
    if (excess := len(rules.encode("utf-16-le")) // 2 - RULES_LIMIT) > 0:
        raise ClawlineError(
            "RULES_TOO_LONG",
            f"OpenClaw would cut the rules of {agent}. "
            f"Take {excess:,} characters out of its files in {settings.home / 'roles'}.",
        )
    return rules


def _team_rules(settings: Settings) -> dict[str, str]:
    known, found = [*Agent, "every-worker"], {}
    for path in settings.home.glob("roles/[!.]*.[mM][dD]"):
        if path.stem.lower() not in known:
            raise ClawlineError(
                "BAD_RULES", f"{path} is no role's. Name it after {', '.join(known)}."
            )
        try:
            found[path.stem.lower()] = path.read_text("utf-8-sig").strip()
        except UnicodeDecodeError:
            raise ClawlineError("BAD_RULES", f"{path} is not UTF-8. Save it as UTF-8.") from None
    return found
