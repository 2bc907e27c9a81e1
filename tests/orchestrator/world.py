"""The real engine on a real database, driven by hand."""

import contextlib
import itertools
import json

from clawline_orchestrator.database import open_database
from clawline_orchestrator.engine import Engine
from clawline_orchestrator.store import Store
from clawline_shared.bus.subjects import WORKER_OF
from clawline_shared.contracts import jobs
from clawline_shared.contracts.commands import Decide, Submit
from clawline_shared.contracts.core import Failure, Usage
from clawline_shared.settings import Settings
from tests.support.pretend import Pretend


class World:
    def __init__(self, home, **settings):
        self.settings = Settings(home=home, **settings)
        self.count = itertools.count(1)
        self.workers = Pretend(self.settings)
        self.open()

    def open(self):
        self.held = contextlib.ExitStack()
        self.database = self.held.enter_context(open_database(self.settings.layout.database))
        self.engine = Engine(Store(self.database, self.settings), self.settings)
        self.held.callback(self.engine.close)

    def restart(self):
        self.close()
        self.open()

    def close(self):
        self.held.close()

    def submit(self, request="Add double", **fields):
        fields = {"command_id": f"c{next(self.count)}", "actor": "owner", **fields}
        return self.engine.submit(Submit(request=request, repo="/calculator", **fields))

    def decide(self, workflow, action, **fields):
        fields = {"command_id": f"c{next(self.count)}", "actor": "owner", "note": "So.", **fields}
        self.engine.decide(Decide(workflow=workflow, action=action, **fields))

    def state(self, workflow):
        return self.engine.store.load(workflow)

    def events(self, workflow):
        return [json.loads(each.body) for each in self.engine.store.events_of(workflow)]

    def take_turns(self):
        while self.engine.due:
            self.engine.take_turns(list(self.engine.due))

    def queued(self):
        return [
            jobs.Job.model_validate_json(each.body) for each in self.engine.store.queued_after(0)
        ]

    def claim(self, job, holder="one"):
        claim = jobs.Claim(job=job.id, holder=holder, node="home")
        return self.engine.claim(WORKER_OF[job.work.kind], claim).verdict != "revoked"

    def settlement(self, job, fault=None):
        settlement = jobs.Settlement(job=job.id, holder="one")
        if fault == "breaks":
            return settlement.but(failure=Failure(code="BROKEN", message="It broke."))
        usage = Usage(input=5_000_000 if fault == "spends" else 10)
        return settlement.but(usage=usage, result=self.workers.result(job, fault))

    def work_until(self, stop=lambda job: False):
        """Do every job faultlessly, up to the first that `stop` picks, which is claimed."""
        while self.take_turns() or (waiting := self.queued()):
            assert self.claim(waiting[0])
            if stop(waiting[0]):
                return waiting[0]
            self.engine.settle(self.settlement(waiting[0]))
        return None
