"""Every subject and stream, and which user may touch which."""

from dataclasses import dataclass
from enum import StrEnum


class User(StrEnum):
    ORCHESTRATOR = "orchestrator"
    AGENT_RUNNER = "agent-runner"
    INGEST = "ingest"
    TEST_RUNNER = "test-runner"
    PROBE = "probe"
    MONITOR = "monitor-api"
    CLI = "cli"
    READER = "reader"  # For outside tools.

    @property
    def inbox(self) -> str:
        return inbox_of(self)

    def on(self, node: str) -> str:
        """The login of this service on a worker node."""
        return f"{self}_{node}"

    @property
    def password_file(self) -> str:
        return f"nats-{self}.password"


def inbox_of(login: str) -> str:
    # Never the shared `_INBOX`: whoever may read that reads everyone's replies.
    return f"_INBOX_{login}"


ANY_NODE = "any"
CAPABILITY_HEADER = "Clawline-Capability"

WORK_STREAM = "CLAWLINE_WORK"
EVENT_STREAM = "CLAWLINE_EVENTS"
CONVERSATION_STREAM = "CLAWLINE_CONVERSATIONS"
DEAD_STREAM = "CLAWLINE_DEAD"
STREAM_SUBJECTS = {
    WORK_STREAM: "clawline.work.>",
    EVENT_STREAM: "clawline.events.>",
    CONVERSATION_STREAM: "clawline.conversations.>",
    DEAD_STREAM: "clawline.dead.>",
}

TRANSFER_BUCKET = "CLAWLINE_TRANSFER"

STREAMS_READ_BY = {
    User.MONITOR: (EVENT_STREAM, CONVERSATION_STREAM),
    User.READER: (EVENT_STREAM,),
}
# The services whose health the monitor reports.
WATCHED = (User.ORCHESTRATOR, User.AGENT_RUNNER, User.INGEST, User.TEST_RUNNER, User.PROBE)

WORKER_OF = {
    "pin": User.AGENT_RUNNER,
    "turn": User.AGENT_RUNNER,
    "close": User.AGENT_RUNNER,
    "merge": User.AGENT_RUNNER,
    "cite": User.AGENT_RUNNER,
    "deliver": User.AGENT_RUNNER,
    "wake": User.AGENT_RUNNER,
    "ingest": User.INGEST,
    "test": User.TEST_RUNNER,
}


# All that a worker node does. The rest needs the user's repository or chat.
NODE_KINDS = ("turn", "close", "ingest", "test")
NODE_USERS = (User.AGENT_RUNNER, User.INGEST, User.TEST_RUNNER)


def work(kind: str, node: str) -> str:
    return f"clawline.work.{kind}.{node}"


def work_consumer(kind: str, node: str) -> str:
    return f"{kind}_{node}"


def lease(worker: str, verb: str) -> str:
    """`claim`, `renew`, `settle` or `ended`. The subject proves which service speaks."""
    return f"clawline.lease.{worker}.{verb}"


def command(name: str) -> str:
    return f"clawline.command.{name}"


def manager(name: str) -> str:
    """The few commands that the Manager's tools can give."""
    return f"clawline.manager.{name}"


def shell(node: str, verb: str) -> str:
    return f"clawline.shell.{node}.{verb}"


def alive(worker: str, node: str) -> str:
    return f"clawline.alive.{worker}.{node}"


def transfer(verb: str) -> str:
    """`fetch` or `send`, asked by a worker node of the home node."""
    return f"clawline.transfer.{verb}"


def tidy(worker: str, node: str) -> str:
    return f"clawline.tidy.{worker}.{node}"


def commit_check(node: str) -> str:
    return f"clawline.commits.{node}"


def work_so_far(node: str, verb: str) -> str:
    """`changes` or `export`."""
    return f"clawline.work-so-far.{node}.{verb}"


def event(workflow: str, name: str) -> str:
    return f"clawline.events.{workflow}.{name}"


def conversation(agent: str, session: str, name: str) -> str:
    """`opened` or `message`."""
    return f"clawline.conversations.{agent}.{session}.{name}"


def once_stored(subject: str) -> str:
    """Where a stream repeats a message after it has stored it, with its sequence number."""
    return subject.replace("clawline.", "clawline.stored.", 1)


def direct_get(stream: str) -> str:
    return f"$JS.API.DIRECT.GET.{stream}"


def service_name(user: str) -> str:
    return f"clawline-{user}"


def ping(user: str) -> str:
    return f"$SRV.PING.{service_name(user)}"


def dead_letter(worker: str) -> str:
    return f"clawline.dead.{worker}"


HARNESS = "clawline.harness"
PULSES = "clawline.pulses"


@dataclass(frozen=True)
class Permissions:
    publish: list[str]
    subscribe: list[str]


def permissions(user: User, node: str, *, at_home: bool = True) -> Permissions:
    """Beside these, a user may reply to a request that it received."""
    publish, subscribe = {
        User.ORCHESTRATOR: (
            [
                "$JS.API.>",
                work("*", "*"),
                event("*", ">"),
                commit_check("*"),
                work_so_far("*", "*"),
                alive("*", "*"),
                tidy("*", "*"),
                HARNESS,
            ],
            [command("*"), manager("*"), lease("*", "*"), dead_letter("*")],
        ),
        User.AGENT_RUNNER: (
            [
                shell(node, "*"),
                *[manager("*")] * at_home,
                conversation("*", "*", "*"),
                PULSES,
                direct_get(CONVERSATION_STREAM),
            ],
            [commit_check(node), work_so_far(node, "*"), *[transfer("*")] * at_home],
        ),
        User.TEST_RUNNER: ([], [shell(node, "*")]),
        User.PROBE: ([], [HARNESS]),
        User.MONITOR: ([ping(service) for service in WATCHED], [PULSES]),
        # Alone in its account, it may use the inbox that clients use by default.
        User.READER: ([], ["_INBOX.>"]),
        User.CLI: (
            [
                command("*"),
                "$SRV.>",
                direct_get(CONVERSATION_STREAM),
                direct_get(EVENT_STREAM),
                alive("*", "*"),
                f"$JS.API.STREAM.INFO.{DEAD_STREAM}",
                f"$JS.API.CONSUMER.*.{EVENT_STREAM}",
                f"$JS.API.CONSUMER.*.{EVENT_STREAM}.>",
                f"$JS.API.CONSUMER.MSG.NEXT.{EVENT_STREAM}.*",
            ],
            [],
        ),
    }.get(user, ([], []))
    consumers = [
        f"{WORK_STREAM}.{work_consumer(kind, target)}"
        for kind, worker in WORKER_OF.items()
        for target in (node, ANY_NODE)
        if worker is user and (at_home or kind in NODE_KINDS)
    ]
    for consumer in consumers:
        publish += [f"$JS.API.CONSUMER.MSG.NEXT.{consumer}", f"$JS.ACK.{consumer}.>"]
    if consumers:
        publish += [lease(user, "*"), dead_letter(user)]
        subscribe += [alive(user, node), tidy(user, node)]
    if user is User.AGENT_RUNNER or not at_home:
        stream = f"OBJ_{TRANSFER_BUCKET}"
        publish += [transfer("*"), f"$O.{TRANSFER_BUCKET}.>", f"$JS.FC.{stream}.>"]
        for verb in ("STREAM.INFO", "STREAM.MSG.GET", "STREAM.PURGE", "DIRECT.GET", "CONSUMER.*"):
            publish += [f"$JS.API.{verb}.{stream}", f"$JS.API.{verb}.{stream}.>"]
    for stream in STREAMS_READ_BY.get(user, ()):
        publish.append(direct_get(stream))
        subscribe.append(STREAM_SUBJECTS[stream])
    if user not in (User.CLI, User.READER):
        subscribe.append("$SRV.>")
    inbox = inbox_of(user if at_home else user.on(node))
    return Permissions(publish, [*subscribe, f"{inbox}.>"])
