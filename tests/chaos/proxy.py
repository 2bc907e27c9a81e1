"""Stands between the services and NATS, and repeats or delays some of what NATS delivers."""

import asyncio
import contextlib
from collections import Counter

_SHARE = 0.03
_LONGEST_DELAY = 1.5


class Proxy:
    def __init__(self, port, rng):
        self.port, self.rng, self.counts = port, rng, Counter()

    async def serve(self, client_reader, client_writer):
        with contextlib.closing(client_writer), contextlib.suppress(OSError):
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            with contextlib.closing(writer):
                ways = [self.upward(client_reader, writer), self.downward(reader, client_writer)]
                tasks = list(map(asyncio.create_task, ways))
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    async def upward(self, reader, writer):
        while data := await reader.read(1 << 16):
            writer.write(data)

    async def downward(self, reader, writer):
        def later(frame):
            asyncio.get_running_loop().call_later(
                self.rng.uniform(0, _LONGEST_DELAY),
                lambda: writer.is_closing() or writer.write(frame),
            )

        while frame := await reader.readline():
            if frame.startswith((b"MSG ", b"HMSG ")):
                frame += await reader.readexactly(int(frame.split()[-1]) + 2)
                if (luck := self.rng.random()) < 2 * _SHARE:
                    later(frame)
                    self.counts["duplicated" if luck < _SHARE else "delayed"] += 1
                    if luck >= _SHARE:
                        continue
            writer.write(frame)
