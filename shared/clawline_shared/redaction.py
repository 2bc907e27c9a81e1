"""Finding credentials and host paths in text. Every pattern is linear in time."""

import re

MASK = "[redacted]"
PATH_MASK = "[path]"


def _word(start: str) -> str:
    """The same as `\\b` and `start`. A pattern that begins with plain text is much faster."""
    return rf"{start}(?<!\w{start})"


# Patterns are compiled as ASCII: Chinese has no spaces, and a key may follow a word directly.

# Shapes that are credentials and little else, so a match may block a commit.
_CERTAIN = {
    "private key": (
        r"-----BEGIN [A-Z ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:(?:[\w+/=\s\\:,]|-(?!----))++(?:-----END [A-Z ]{0,40}-----)?)?"
    ),
    "AWS access key": _word("A") + r"[KS]IA(?![A-Z0-9]{9}EXAMPLE)[A-Z0-9]{16}\b",
    "GitHub token": _word("g") + r"(?:h[pousr]_[A-Za-z0-9]{36,}|ithub_pat_\w{40,})",
    "GitLab token": _word("glpat-") + r"[\w-]{20,}",
    "Slack token": _word("xox") + r"[abeprs]-\d[\w-]{16,}",
    "Google API key": _word("AIza") + r"[\w-]{35}",
    "Stripe key": r"[rs]k_live_(?<!\w.k_live_)[A-Za-z0-9]{20,}",
    "npm token": _word("npm_") + r"[A-Za-z0-9]{36}\b",
    "PyPI token": _word("pypi-AgE") + r"[\w-]{40,}",
    "Hugging Face token": _word("hf_") + r"[A-Za-z0-9]{34,}",
    "model API key": _word("sk-") + r"(?<!-sk-)(?=[\w-]{0,64}\d)[\w-]{24,}",
    "Clawline credential": r"clw[0-9a-f]{48}",
}
_CERTAIN_PATTERNS = {kind: re.compile(pattern, re.A) for kind, pattern in _CERTAIN.items()}

# Shapes that are often credentials: worth masking, too loose to block on. Group 1 stays.
_LIKELY = [
    re.compile(r"(://[^\s:/@]{0,128}:)[^\s/@]{1,256}(?=@)"),
    re.compile(r"(?ai)(\b(?:bearer|basic) )(?=[a-z]{0,64}[\d._=-])[\w.~+/=-]{16,}"),
    re.compile(r"(?a)eyJ(?<![\w-]eyJ)()[\w-]{8,}+\.[\w-]{8,}+\.[\w-]{8,}"),
    re.compile(
        r"(?ai)((?:api[_-]?key|access[_-]?key|secret(?:[_-]?key)?|token|ticket|passw(?:or)?d)"
        r"[\"']?[ \t]{0,4}[:=][ \t]{0,4}[\"']?)[^\s\"',;]{8,}"
    ),
]

_ROOTS = (
    "home|Users|Volumes|Library|private|root|tmp|var|opt|srv|mnt|media|work|workspace|workspaces"
    "|data|run|etc|usr|nix|snap|scratch"
)
_REST_OF_PATH = r"[^\s\"'`,;)\]<>，。；：、）」”]*"
_HOST_PATH = re.compile(
    rf"(?:(?<![A-Za-z0-9./~-])(?:~|/(?:{_ROOTS}))/|file://|(?<![A-Za-z0-9])[A-Za-z]:(?:\\|/(?!/)))"
    + _REST_OF_PATH
)


def secret_kinds(text: str) -> list[str]:
    """Name the kinds of credential that the text certainly holds."""
    return [kind for kind, pattern in _CERTAIN_PATTERNS.items() if pattern.search(text)]


def find_secrets(text: str) -> list[tuple[str, re.Match[str]]]:
    """Each certain credential, with its kind. A key's header with no key under it is none."""
    return [
        (kind, match)
        for kind, pattern in _CERTAIN_PATTERNS.items()
        for match in pattern.finditer(text)
        if kind != "private key" or len(match[0]) > 100
    ]


def mask_secrets(text: str) -> str:
    for pattern in _CERTAIN_PATTERNS.values():
        text = pattern.sub(MASK, text)
    for pattern in _LIKELY:
        text = pattern.sub(rf"\1{MASK}", text)
    return text


def mask_paths(text: str, known: tuple[str, ...] = ()) -> str:
    """Hide the `known` folders, which may hold spaces, and anything shaped like a host path."""
    for folder in sorted(known, key=len, reverse=True):
        if folder.strip("/") and folder in text:
            # `/data` alone is also the end of `src/data`. A longer name is a host's only.
            start = "" if folder.count("/") > 1 else r"(?<![A-Za-z0-9.])"
            pattern = rf"{start}{re.escape(folder)}(?![A-Za-z0-9])(?:[/\\]{_REST_OF_PATH})?"
            text = re.sub(pattern, PATH_MASK, text)
    return _HOST_PATH.sub(PATH_MASK, text)
