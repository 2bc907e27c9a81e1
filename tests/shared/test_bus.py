"""The bus on a real NATS server: who may do what, and what becomes of a bad message."""

import asyncio
import subprocess
import sys

import nats.errors
import pytest

from clawline_shared.bus import streams, subjects
from clawline_shared.bus.connection import NoAnswerError, connect
from clawline_shared.bus.held import Held, HeldJobs
from clawline_shared.bus.subjects import User
from clawline_shared.contracts.commands import Page, Statuses
from clawline_shared.contracts.core import Scope
from clawline_shared.contracts.jobs import Claim, Close, Grant, Job, Settlement
from clawline_shared.credentials import read_credential
from clawline_shared.errors import ClawlineError
from tests.support.stack import Stack


async def test_a_command_needs_the_capability(stack):
    async with connect(stack.settings, User.CLI) as bus:
        for headers in (None, {subjects.CAPABILITY_HEADER: "guess"}):
            with pytest.raises(ClawlineError, match="capability"):
                await bus.ask(subjects.command("list"), Page(), Statuses, headers=headers)


@pytest.mark.parametrize("user", sorted(set(User) - {User.CLI}))
async def test_no_service_can_give_a_command_even_with_the_capability(stack, user):
    headers = {subjects.CAPABILITY_HEADER: read_credential(stack.layout.capability)}
    async with connect(stack.settings, user) as bus:
        with pytest.raises(NoAnswerError):
            await bus.ask(subjects.command("list"), Page(), Statuses, headers=headers, timeout=0.3)
        assert "permissions violation" in str(bus.client.last_error)


async def test_a_worker_can_neither_speak_for_another_nor_read_its_replies(stack):
    claim = Claim(job="j", holder="h", node="home")
    async with connect(stack.settings, User.INGEST) as bus:
        assert (
            await bus.ask(subjects.lease(User.INGEST, "claim"), claim, Grant)
        ).verdict == "revoked"
        with pytest.raises(NoAnswerError):
            await bus.ask(subjects.lease(User.TEST_RUNNER, "claim"), claim, Grant, timeout=0.3)
        await bus.client.subscribe(f"{User.CLI.inbox}.>")
        await bus.ask(subjects.lease(User.INGEST, "claim"), claim, Grant)
        assert "permissions violation for subscription" in str(bus.client.last_error)


async def test_a_message_that_is_no_job_becomes_a_dead_letter(stack):
    async with connect(stack.settings, User.ORCHESTRATOR) as bus, asyncio.timeout(20):
        for _ in range(2):
            await bus.store(subjects.work("ingest", "home"), b"no job", unique="once")
        while (await bus.streams.stream_info(subjects.WORK_STREAM)).state.messages:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        assert (await bus.streams.stream_info(subjects.DEAD_STREAM)).state.messages == 1
        assert (await bus.streams.get_msg(subjects.DEAD_STREAM, 1)).data == b"no job"


async def test_a_cancellation_that_comes_with_the_reply_is_not_lost(stack):
    claim = Claim(job="j", holder="h", node="home")
    async with connect(stack.settings, User.INGEST) as bus:
        asking = asyncio.create_task(bus.ask(subjects.lease(User.INGEST, "claim"), claim, Grant))
        while not bus.client._resp_map:  # noqa: ASYNC110
            await asyncio.sleep(0)
        (reply,) = bus.client._resp_map.values()
        reply.add_done_callback(lambda _: asking.cancel())
        await asyncio.wait([asking])
        assert asking.cancelled()


def test_a_held_job_is_adopted_from_its_last_whole_note(tmp_path):
    scope = Scope(workflow="wf", task="t", run="r")
    job = Job(id="j", scope=scope, repository="r", node="home", work=Close(session="a\u2028b\n"))
    held, jobs = Held(job=job, holder="one"), HeldJobs(tmp_path)
    (tmp_path / "one").write_text(held.model_dump_json() + '\n{"job": {"id', "utf-8")
    assert jobs.left_over() == [held.but(adoptions=1)]
    settled = held.but(settlement=Settlement(job="j", holder="one"))
    jobs.note(settled)
    assert jobs.left_over() == [settled.but(adoptions=1)]


async def test_an_event_is_not_stored_behind_one_that_was_lost(tmp_path):
    with Stack(tmp_path) as stack:
        stack.cli("init")
        async with connect(stack.start("nats").settings, User.ORCHESTRATOR) as bus:
            await streams.declare(bus)
            subject = subjects.event("wf", "phase.entered")
            await streams.publish_event(bus, 1, subject, "wf-1", "{}")
            await streams.publish_event(bus, 2, subject, "wf-2", "{}", after="wf-1")
            with pytest.raises(nats.errors.Error, match="wrong last msg ID"):
                await streams.publish_event(bus, 4, subject, "wf-4", "{}", after="wf-3")
            assert await streams.last_event_position(bus) == 2


def test_a_short_command_leaves_aiohttp_alone_and_a_service_can_still_have_it():
    code = "import sys, clawline.client; assert 'aiohttp' not in sys.modules; import aiohttp"
    subprocess.run([sys.executable, "-c", code], check=True)
