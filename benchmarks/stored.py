"""A home that has seen many workflows."""

from tests.orchestrator.world import World


def store_workflows(home, count, *, published=False):
    """Run one workflow to its end, and store it `count` times.

    With `published`, the copies are past their retention, so no event of theirs is still to send.
    """
    world = World(home)
    first = world.submit()
    world.work_until()
    copies = [f"wf-{n:012x}" for n in range(count - 1)]
    with world.database as database:
        for table in ("workflow", "task", "run", "dispatch", "event"):
            key = "id" if table == "workflow" else "workflow"
            columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")][1:]
            values = [f"replace({c}, ?1, ?2)" if c in (key, "body") else c for c in columns]
            database.executemany(
                f"INSERT INTO {table} ({','.join(columns)}) "
                f"SELECT {','.join(values)} FROM {table} WHERE {key} = ?1",
                [(first, copy) for copy in copies],
            )
        if published:
            database.executemany("INSERT INTO pruned VALUES (?)", [[copy] for copy in copies])
    world.close()
