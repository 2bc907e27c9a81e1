"""What a request may ask: the parameters of its path and of its query."""

from typing import Annotated, TypeVar

from pydantic import ConfigDict, Field, StringConstraints

from clawline_monitor.shapes import Group
from clawline_shared.contracts.core import Agent, Condition, Id, Outcome, Record

Limit = Annotated[int, Field(ge=1, le=200)]
Number = Annotated[int, Field(ge=0, lt=2**53)]
ChangeId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{8}-[0-9]{1,15}$")]
_NEXT = "`next` of the page before"


class Query(Record):
    model_config = ConfigDict(extra="forbid")


AQuery = TypeVar("AQuery", bound=Query)


class WorkflowsQuery(Query):
    group: Group | None = None
    condition: Condition | None = None
    outcome: Outcome | None = None
    repository: str | None = Field(None, max_length=255)
    q: str = Field("", max_length=200, description="Words of the id, title or repository")
    cursor: str | None = Field(
        None, pattern=r"^(waiting|active|ended)\.-?[0-9]{1,15}$", description=_NEXT
    )
    limit: Limit = 50


class WorkflowQuery(Query):
    id: Id


class SessionsQuery(Query):
    id: Agent
    cursor: Number | None = Field(None, description=_NEXT)
    limit: Limit = 50


class MessagesQuery(Query):
    id: Agent
    sid: Id
    before: Number | None = Field(None, description="The last messages before this number")
    after: Number | None = Field(None, description="The first messages after this number")
    limit: Limit = 50


class ChangesQuery(Query):
    after: ChangeId | None = Field(None, description="The id of the last change that was seen")
