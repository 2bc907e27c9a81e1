"""The view, as Prometheus metrics."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from clawline_monitor.view import View
from clawline_monitor.viewers import Viewers
from clawline_shared.contracts.core import Agent, Condition, Outcome
from clawline_shared.contracts.events import EVENT_TYPES


class Metrics(Collector):
    def __init__(self, view: View, viewers: Viewers) -> None:
        self._view = view
        self._viewers = viewers

    def response(self) -> web.Response:
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=generate_latest(self), headers=headers)

    def collect(self) -> Iterator[Metric]:
        view, viewers, health = self._view, self._viewers, self._view.health()
        current = view.whole and health.status != "stale"
        yield GaugeMetricFamily("clawline_monitor_current", "1 if the view is up to date", current)
        yield GaugeMetricFamily("clawline_monitor_viewers", "Live viewers", viewers.count)
        yield CounterMetricFamily(
            "clawline_monitor_dropped_viewers", "Viewers that read too slowly", viewers.dropped
        )
        up = {name: state == "up" for name, state in health.services.items() if state != "unknown"}
        yield _gauge("clawline_service_up", "1 if the service answers", "service", up)
        seen = CounterMetricFamily("clawline_events", "Events since the start", labels=["type"])
        for name in EVENT_TYPES:
            seen.add_metric([name], view.events_seen[name])
        yield seen
        if view.whole:  # Half of a count would look like a fall.
            yield from self._workflows()

    def _workflows(self) -> Iterator[Metric]:
        workflows, now = self._view.workflows, datetime.now(UTC)
        cards = [entry.card for entry in workflows.board.entries.values()]
        conditions = Counter(card.condition for card in cards)
        outcomes = Counter(card.outcome for card in cards)
        by_condition = {str(each): conditions[each] for each in Condition}
        yield _gauge("clawline_workflows", "Workflows", "condition", by_condition)
        by_outcome = {str(each): outcomes[each] for each in Outcome}
        yield _gauge("clawline_workflows_ended", "Ended workflows", "outcome", by_outcome)
        stories = workflows.unfinished.values()
        waits = (now - story.card.since for story in stories if story.card.group == "waiting")
        longest = max((wait.total_seconds() for wait in waits), default=0)
        yield GaugeMetricFamily("clawline_longest_wait_seconds", "For a person", longest)
        going = [pair for story in stories for pair in story.going.values()]
        runs = {str(agent): sum(task.agent is agent for task, _ in going) for agent in Agent}
        yield _gauge("clawline_runs", "Runs that are going", "agent", runs)
        stalled = sum(run.stalled is not None for _, run in going)
        yield GaugeMetricFamily("clawline_runs_stalled", "Silent or overdue runs", stalled)


def _gauge(name: str, about: str, label: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(name, about, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
