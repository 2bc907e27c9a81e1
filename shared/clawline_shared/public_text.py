"""Text as a public subject may carry it: with no credential, ticket or host path."""

import re

from clawline_shared.redaction import MASK, mask_paths, mask_secrets
from clawline_shared.settings import Settings
from clawline_shared.text import printable

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(_\d+)?$")
# A shorter value, such as `ollama` or `none`, is a placeholder and a word.
_SHORTEST_SECRET = 8
_CONTROL_DETAIL = re.compile(
    # Any run's ticket; and the first and last characters, which OpenClaw leaves of a key.
    r"(?<![0-9a-f])[0-9a-f]{24}(?![0-9a-f])|(?<![\w-])[\w-]{6}…[\w-]{4}(?![\w-])",
    re.A,
)
# What is left of a key where `one_line` or `abridge` has cut a text. It has no known shape.
_CUT_KEY = re.compile(
    r"(?<![\w-])(?=[\w-]*\d)[\w-]{8,}+(?=…|\n\[… )|(?<=left out …\]\n)(?=[\w-]*\d)[\w-]{8,}", re.A
)


class Masker:
    """Knows this installation's own secrets by value, whatever their shape."""

    def __init__(self, settings: Settings) -> None:
        variables = settings.variables()
        names = [name for name in variables if _SECRET_NAME.search(name)]
        names += [value for name, value in variables.items() if name.endswith("_API_KEY_ENV")]
        names += settings.agent_variables
        # Line by line, so that a whole line of a reply is safe before the next one is known.
        lines = {
            line.strip() for name in names for line in variables.get(name.upper(), "").splitlines()
        }
        secrets = (line for line in lines if len(line) >= _SHORTEST_SECRET)
        self._names = {name.upper() for name in names}
        self._secrets = sorted(secrets, key=len, reverse=True)
        self._folders = (str(settings.layout.root), str(settings.home))

    def is_secret(self, name: str, value: str) -> bool:
        return name.upper() in self._names or mask_secrets(value) != value

    def __call__(self, text: str, *folders: str) -> str:
        # First, because a control character inside a key would hide it from every pattern.
        text = printable(text.encode(errors="replace").decode())
        for secret in self._secrets:
            text = text.replace(secret, MASK)
            if "…" in text and secret[:_SHORTEST_SECRET] in text:
                for length in reversed(range(_SHORTEST_SECRET, len(secret))):
                    text = text.replace(f"{secret[:length]}…", f"{MASK}…")
        text = mask_paths(mask_secrets(text), (*self._folders, *folders))
        return _CUT_KEY.sub(MASK, _CONTROL_DETAIL.sub(MASK, text))


_MASKERS: dict[tuple[object, ...], Masker] = {}


def public_text(text: str, settings: Settings, *folders: str) -> str:
    """For a caller that keeps no `Masker`. A home's `.env` is read once."""
    key = (settings.home, settings.runtime_root)
    if key not in _MASKERS:
        _MASKERS[key] = Masker(settings)
    return _MASKERS[key](text, *folders)
