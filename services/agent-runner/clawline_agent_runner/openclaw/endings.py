"""How a turn ended, in plain words. Provider failures share one code, so their text decides."""

import re

from clawline_agent_runner.openclaw.gateway import Frame, error_text
from clawline_shared.contracts.jobs import Ending

_CONTEXT_FULL = re.compile(
    r"context[ _](overflow|length|window)|prompt (is )?too (large|long)", re.I
)
_CAUSES = {
    r"billing|credit|insufficient[ _](balance|quota)|\b402\b": (
        "The provider's credit is used up. Top it up"
    ),
    r"rate.limit|too many requests|\b429\b": (
        "The provider's rate limit is reached. Wait, or lower CLAWLINE_AGENT_SLOTS"
    ),
    r"auth|api.key|credential|\b40[13]\b": (
        "The provider refused the key, or the Gateway has none. Correct it, restart the Gateway"
    ),
    r"unknown model|model.{0,80}(not found|not exist|unavailable)|\b404\b": (
        "The provider does not know the model. Correct its name or address in .env, "
        "run `clawline agents install --apply`"
    ),
    r"schema|payload|\b400\b": (
        "The provider refused the request. Check the model's API and limits in .env, "
        "run `clawline agents install --apply`"
    ),
}
_OUTAGE = "The provider is down, or cannot be reached. Wait"


def provider_failure(text: str) -> str:
    cause = next((said for sign, said in _CAUSES.items() if re.search(sign, text, re.I)), _OUTAGE)
    return f"{cause}, then resume. OpenClaw says: {text}"


def ending_of(response: Frame, meta: Frame) -> tuple[Ending, str]:
    status, stop = (response.get("payload") or {}).get("status"), meta.get("stopReason")
    error = meta.get("error") or {}
    text = error.get("message", "") if response["ok"] else error_text(response)
    if _CONTEXT_FULL.search(f"{error.get('kind')} {text}"):
        return Ending.CONTEXT_FULL, ""
    if "keyed user is outside the current turn" in text:
        return Ending.INTERRUPTED, ""  # It ended so long ago that the Gateway has forgotten how.
    if not response["ok"]:
        if (response.get("error") or {}).get("code") == "UNAVAILABLE":
            return Ending.UNAVAILABLE, provider_failure(text)
        return Ending.UNAVAILABLE, f"The Gateway refused the turn: {text} Run `clawline doctor`."
    if stop == "length" or error.get("kind") == "incomplete_turn":
        return Ending.TRUNCATED, ""
    if status == "timeout":
        stopped = response["payload"].get("stopReason") in ("rpc", "restart")
        return (Ending.INTERRUPTED if stopped else Ending.DEADLINE), ""
    if status == "ok" and stop == "stop":
        return Ending.FINISHED, ""
    return Ending.CRASHED, f"The turn ended as {status} ({stop}). {text}"
