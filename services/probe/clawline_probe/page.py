"""The page as one document that loads nothing: served empty, or saved with its data inside."""

import base64
import hashlib
import json
import re
from functools import partial
from importlib.resources import files

from clawline_probe.harness import Harness
from clawline_probe.loose import Json, map_texts
from clawline_probe.texts import text_views
from clawline_probe.views import probe_view

_SCRIPTS = ("elements.js", "text-view.js", "overview.js", "layers.js", "records.js", "main.js")
_LANGUAGES = ("en", "zh")


def _static(name: str) -> str:
    return files(__package__).joinpath(f"static/{name}").read_text("utf-8")


def _allowed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def render_page(saved: Json | None = None) -> str:
    script, style = "\n".join(map(_static, _SCRIPTS)), _static("page.css")
    words = {language: json.loads(_static(f"{language}.json")) for language in _LANGUAGES}
    reach = "none" if saved else "self"
    slots = {
        "policy": (
            f"default-src 'none'; script-src {_allowed(script)}; style-src {_allowed(style)}; "
            f"connect-src '{reach}'; img-src data:; base-uri 'none'"
        ),
        "style": style,
        "script": script,
        "data": json.dumps({"words": words, "saved": saved}).replace("<", "\\u003c"),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda slot: slots[slot[1]], _static("page.html"))


def saved_report(harness: Harness, history: Json) -> str:
    """For sharing: one session, secrets masked, the owner's folders unnamed, no SKILL.md."""
    texts = {key: view() for key, view in text_views(harness).items() if key[:6] != "skill:"}
    saved = {"probe": probe_view(harness, texts=False), "texts": texts, "history": history}
    if not harness.private_paths:
        return render_page(saved)
    folders = sorted(harness.private_paths, key=len, reverse=True)
    private = re.compile(rf"(?:{'|'.join(map(re.escape, folders))})(?![\w-])")
    return render_page(
        map_texts(saved, partial(private.sub, lambda folder: harness.private_paths[folder[0]]))
    )
