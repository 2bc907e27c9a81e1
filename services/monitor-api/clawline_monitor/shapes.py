"""What the API returns. The OpenAPI document is generated from these, and no other field leaves."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from clawline_shared.contracts.conversations import MessageKind
from clawline_shared.contracts.core import Agent, Condition, Flow, Outcome, Phase, Usage
from clawline_shared.contracts.events import JudgedCriterion

Group = Literal["waiting", "active", "ended"]
Stall = Literal["silent", "overdue"]
Status = Literal["ok", "degraded", "stale", "catching_up"]
ServiceState = Literal["up", "down", "unknown"]


@dataclass(slots=True)
class Work:
    title: str
    agent: Agent | None
    stalled: Stall | None


@dataclass(slots=True)
class Card:
    """A workflow on the board. Within a group, a lower `order` comes first."""

    id: str
    title: str
    repository: str
    flow: Flow
    created_at: datetime
    since: datetime
    order: int
    group: Group = "active"
    phase: Phase = Phase.INTAKE
    condition: Condition = Condition.ACTIVE
    outcome: Outcome | None = None
    reason: str | None = None
    working: tuple[Work, ...] = ()


@dataclass(slots=True)
class Cards:
    workflows: list[Card]
    counts: dict[Group, int]
    next: str | None


@dataclass(slots=True)
class Weight:
    """All that the monitor shows of a harness."""

    fingerprint: str
    chars: int


@dataclass(slots=True)
class Run:
    id: str
    session: str
    started_at: datetime
    deadline: datetime | None
    ended_at: datetime | None = None
    code: str | None = None
    repairs: int = 0
    tokens: int = 0
    model: str | None = None
    harness: Weight | None = None
    stalled: Stall | None = None


@dataclass(slots=True)
class Task:
    id: str
    phase: Phase
    title: str
    agent: Agent | None
    status: str
    opened_at: datetime
    finished_at: datetime | None = None
    summary: str = ""
    runs: list[Run] = field(default_factory=list)


@dataclass(slots=True)
class Visit:
    phase: Phase
    at: datetime
    reason: str | None


@dataclass(slots=True)
class Gate:
    phase: Phase
    passed: bool
    reason: str | None
    commit: str | None
    at: datetime


@dataclass(slots=True)
class Decision:
    action: str
    actor: str
    note: str
    at: datetime


@dataclass(slots=True)
class Detail:
    """`edges` is the flow's whole graph, and `visits` is the way that the workflow took."""

    workflow: Card
    request: str
    budget: int
    edges: dict[Phase, list[Phase]]
    commit: str | None = None
    visits: list[Visit] = field(default_factory=list)
    tasks: list[Task] = field(default_factory=list)
    criteria: list[JudgedCriterion] = field(default_factory=list)
    gates: list[Gate] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    tokens_by_phase: dict[Phase, Usage] = field(default_factory=dict)
    manager_tokens: Usage = field(default_factory=Usage)


@dataclass(slots=True)
class Session:
    id: str
    agent: Agent
    title: str
    workflow: str | None
    phase: Phase | None
    at: datetime
    state: Literal["working", "stalled", "finished", "idle"]


@dataclass(slots=True)
class Sessions:
    sessions: list[Session]
    next: str | None


@dataclass(slots=True)
class AgentCard:
    id: Agent
    state: Literal["working", "stalled", "idle"]
    working: int
    sessions: int
    last_at: datetime | None


@dataclass(slots=True)
class Agents:
    agents: list[AgentCard]


@dataclass(slots=True)
class Shown:
    """`tree` is `text` as Markdown: strings, and lists of [tag, attributes, *children]."""

    number: int
    role: Literal["user", "assistant"]
    kind: MessageKind
    time: datetime
    text: str
    tree: list[Any]


@dataclass(slots=True)
class Messages:
    """`draft` has the finished lines of a reply that is still being written."""

    session: Session
    total: int
    messages: list[Shown]
    draft: str


@dataclass(slots=True)
class Health:
    """With `ok`, an old `last_event_at` means only that nothing has happened since."""

    status: Status
    services: dict[str, ServiceState]
    current_at: datetime | None
    last_event_at: datetime | None
    version: str


@dataclass(slots=True)
class Change:
    """What changed since the change before. With `reset`, fetch everything again."""

    id: str
    reset: bool = False
    workflows: list[Card] = field(default_factory=list)
    counts: dict[Group, int] | None = None
    sessions: list[Session] = field(default_factory=list)
    agents: list[AgentCard] | None = None
    health: Health | None = None


@dataclass(slots=True)
class Changes:
    changes: list[Change]


@dataclass(slots=True)
class Refusal:
    code: str
    message: str
