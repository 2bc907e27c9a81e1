"""One turn of a workflow, as a LangGraph `StateGraph` over the five routing steps."""

import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypedDict

import langsmith
from langgraph.channels import UntrackedValue
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph

from clawline_orchestrator import routing
from clawline_orchestrator.facts import Facts
from clawline_orchestrator.state import State
from clawline_orchestrator.steps import Step
from clawline_shared.contracts.commands import TurnOutcome


class Turn(TypedDict, total=False):
    """A checkpoint keeps only where the workflow stood. The facts are reloaded in every turn."""

    workflow: str
    revision: int
    outcome: str
    facts: Annotated[Facts, UntrackedValue]
    step: Annotated[Step | None, UntrackedValue]
    draft: Annotated[State, UntrackedValue]


class TurnGraph:
    def __init__(self, database: Path, load: Callable[[str], State]) -> None:
        # LangSmith's variables may be set for other programs. No turn leaves this machine.
        langsmith.configure(enabled=False)
        self._load = load
        # A connection of its own: on the store's, it would commit a half-done transaction.
        # Checkpoints can all be lost, so they need no fsync.
        self._connection = sqlite3.connect(database, check_same_thread=False)
        self._connection.execute("PRAGMA synchronous = NORMAL")
        saver = SqliteSaver(self._connection)
        saver.setup()

        graph = StateGraph(Turn)
        graph.add_node("guard", self._guard)
        graph.add_node("classify", _classify)
        graph.add_node("policy", _policy)
        graph.add_node("check", _check)
        graph.add_node("build", _build)
        graph.add_edge(START, "guard")
        graph.add_conditional_edges("guard", _after_guard, ["classify", END])
        graph.add_edge("classify", "policy")
        graph.add_edge("policy", "check")
        graph.add_edge("check", "build")
        graph.add_edge("build", END)
        self._graph = graph.compile(checkpointer=saver)

    def turn(self, workflow: str) -> tuple[TurnOutcome, State | None]:
        """How the turn ends once its draft, if it has one, is committed."""
        # The last turn's checkpoint is superseded by this one's.
        with self._connection:
            for table in ("checkpoints", "writes"):
                self._connection.execute(f"DELETE FROM {table} WHERE thread_id = ?", [workflow])
        start: Turn = {"workflow": workflow}
        end = self._graph.invoke(
            start, {"configurable": {"thread_id": workflow}}, durability="exit"
        )
        return TurnOutcome(end["outcome"]), end.get("draft")

    def close(self) -> None:
        self._connection.close()

    def _guard(self, state: Turn) -> Turn:
        loaded = self._load(state["workflow"])
        if stopped := routing.guard(loaded):
            return {"revision": loaded.workflow.revision, "outcome": stopped.value}
        return {"revision": loaded.workflow.revision, "facts": Facts(loaded)}


def _after_guard(state: Turn) -> str:
    return END if "outcome" in state else "classify"


def _classify(state: Turn) -> Turn:
    return {"step": routing.classify(state["facts"])}


def _policy(state: Turn) -> Turn:
    return {"step": state["step"] or routing.policy(state["facts"])}


def _check(state: Turn) -> Turn:
    assert state["step"]
    return {"step": routing.check(state["facts"], state["step"])}


def _build(state: Turn) -> Turn:
    assert state["step"]
    draft, outcome = routing.build(state["facts"].state, state["step"])
    return {"draft": draft, "outcome": outcome.value}
