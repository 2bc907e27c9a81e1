"""Building commands, and refusing at once what would only stop a workflow later."""

import getpass
import secrets
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from clawline_shared.checkout import open_checkout
from clawline_shared.contracts.commands import Command, Submit
from clawline_shared.errors import ClawlineError, explain

ACommand = TypeVar("ACommand", bound=Command)


def new_command(kind: type[ACommand], **fields: Any) -> ACommand:
    try:
        return kind(command_id=secrets.token_hex(12), actor=getpass.getuser(), **fields)
    except ValidationError as error:
        raise ClawlineError("BAD_INPUT", explain(error)) from None


async def new_submission(request: str, repo: Path, **options: Any) -> Submit:
    if not request.strip():
        raise ClawlineError("EMPTY_REQUEST", "The request is empty. Say what should change.")
    checkout = await open_checkout(repo)
    submit = new_command(Submit, request=request, repo=str(checkout.path), **options)
    submit = submit.but(folder=checkout.folder_of(repo))
    base = await checkout.commit_of(submit.base)
    await checkout.check_branch_is_free(submit.branch or "clawline/wf")
    # The commit, so that what the person does in their checkout next cannot move the base.
    return submit.but(base=base, base_branch=await checkout.branch_of(submit.base))
