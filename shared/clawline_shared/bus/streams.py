"""Creating JetStream's streams and consumers, and reading the event stream."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Iterable

import nats.errors
from nats.js.api import (
    AckPolicy,
    ConsumerConfig,
    DeliverPolicy,
    Header,
    RePublish,
    RetentionPolicy,
    StreamConfig,
)

from clawline_shared.bus import subjects
from clawline_shared.bus.connection import RETRY_SECONDS, Bus, NoAnswerError, cancellable
from clawline_shared.bus.replay import Replay
from clawline_shared.contracts.events import Event

ACK_WAIT_SECONDS = 3
_TRANSFER_SECONDS = 3600
_POSITION_HEADER = "position"


async def declare(bus: Bus) -> None:
    """Create what is missing. Workers may not create consumers, so theirs are made here too."""
    replicas = 3 if bus.settings.nats_routes else 1
    for name, subject in subjects.STREAM_SUBJECTS.items():
        queue = name == subjects.WORK_STREAM
        retention = RetentionPolicy.WORK_QUEUE if queue else RetentionPolicy.LIMITS
        stream = StreamConfig(name, subjects=[subject], retention=retention, num_replicas=replicas)
        if any(name in read for read in subjects.STREAMS_READ_BY.values()):
            # NATS 2.9 cannot add `republish` to a stream later, or change it.
            stream.republish = RePublish(src=subject, dest=subjects.once_stored(subject))
            stream.allow_direct = True
        await bus.streams.add_stream(stream)
    await bus.streams.create_object_store(
        subjects.TRANSFER_BUCKET, ttl=_TRANSFER_SECONDS, replicas=replicas
    )
    for node in (bus.node, subjects.ANY_NODE):
        await declare_queues(bus, node, subjects.WORKER_OF)


async def declare_queues(bus: Bus, node: str, kinds: Iterable[str]) -> None:
    for kind in kinds:
        config = ConsumerConfig(
            durable_name=subjects.work_consumer(kind, node),
            filter_subject=subjects.work(kind, node),
            ack_wait=ACK_WAIT_SECONDS,
        )
        await bus.streams.add_consumer(subjects.WORK_STREAM, config)


async def publish_event(
    bus: Bus, position: int, subject: str, event_id: str, body: str, *, after: str | None = None
) -> None:
    """With `after`, it is stored only behind that event, so many can be under way with no gap."""
    headers = {_POSITION_HEADER: str(position)}
    if after:
        headers[Header.EXPECTED_LAST_MSG_ID.value] = after
    await bus.store(subject, body.encode(), unique=event_id, **headers)


async def last_event_position(bus: Bus) -> int:
    """How far the stream has got in the event log. The stream is its own cursor."""
    state = (await bus.streams.stream_info(subjects.EVENT_STREAM)).state
    if not state.messages:
        return 0
    message = await bus.streams.get_msg(subjects.EVENT_STREAM, state.last_seq)
    return int((message.headers or {})[_POSITION_HEADER])


async def start_of(bus: Bus, workflow: str) -> int:
    """None of its events comes before this. A search from 1 would load all of the stream."""
    replay = Replay(bus, subjects.EVENT_STREAM)
    end = await replay.last(replay.everything)
    first = await replay.last(subjects.event(workflow, "workflow.submitted")) or end
    return first.sequence if first else 1


async def follow_events(bus: Bus, workflow: str) -> AsyncGenerator[Event, None]:
    """Yield a workflow's events from its first, each once, across restarts of NATS."""
    seen = 0
    while True:
        with contextlib.suppress(nats.errors.Error, TimeoutError, NoAnswerError):
            config = ConsumerConfig(
                filter_subject=subjects.event(workflow, ">"),
                deliver_policy=DeliverPolicy.BY_START_SEQUENCE,
                opt_start_seq=await start_of(bus, workflow),
                ack_policy=AckPolicy.NONE,
                inactive_threshold=30,
                mem_storage=True,
            )
            consumer = await bus.streams.add_consumer(subjects.EVENT_STREAM, config)
            feed = await bus.streams.pull_subscribe_bind(consumer.name, subjects.EVENT_STREAM)
            try:
                while True:
                    with cancellable():
                        (message,) = await feed.fetch(timeout=20)
                    event = Event.model_validate_json(message.data)
                    if event.workflowseq > seen:
                        seen = event.workflowseq
                        yield event
            finally:
                await feed.unsubscribe()
        await asyncio.sleep(RETRY_SECONDS)
