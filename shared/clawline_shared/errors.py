"""The one exception root."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class ClawlineError(Exception):
    """A fault with a stable code, and a one-line message that says what to do next."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


def explain(error: "ValidationError") -> str:
    """The first problem in one line, without the value, which may be long or secret."""
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc'])) or 'value'}: {first['msg']}."
