"""A command at a real terminal, where Ctrl-C is a key."""

import contextlib
import os
import pty
import re
import select
import subprocess
import termios

from tests.support.stack import eventually

CTRL_C = "\x03"


class Terminal:
    def __init__(self, stack, *arguments):
        self.ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (40, 200))
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *stack.program, *map(str, arguments)],
            env=stack.env | {"TERM": "xterm"},
            **dict.fromkeys(["stdin", "stdout", "stderr"], theirs),
        )
        os.close(theirs)
        self.shown = b""

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        os.close(self.ours)

    @property
    def screen(self):
        with contextlib.suppress(OSError):  # Reading fails once the command has ended.
            while select.select([self.ours], [], [], 0)[0]:
                self.shown += os.read(self.ours, 65536)
        return re.sub(r"\x1b\[[\d;?]*\w", "", self.shown.decode(errors="replace"))

    def shows(self, pattern):
        try:
            return eventually(lambda: re.search(pattern, self.screen))
        except AssertionError:
            raise AssertionError(f"{pattern!r} is not in:\n{self.screen}") from None

    def type(self, keys):
        os.write(self.ours, keys.encode())

    def ends(self):
        eventually(lambda: self.screen and self.process.poll() is not None)
        assert "Traceback" not in self.screen
        return self.process.returncode

    def interrupt(self):
        self.type(CTRL_C)
        return self.ends()
