"""The one exception root."""


class ClawlineError(Exception):
    """A fault with a stable code, and a one-line message that says what to do next."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
