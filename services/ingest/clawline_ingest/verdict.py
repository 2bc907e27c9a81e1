"""Ingest's verdict on one file's bytes."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pydantic
from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from clawline_ingest.parsing import Parsed, parse, serialise
from clawline_shared.contracts.core import Record
from clawline_shared.errors import ClawlineError, explain
from clawline_shared.text import one_line

_MAX_ERRORS = 20


@dataclass(frozen=True)
class Accepted:
    value: Any
    data: bytes
    cleaning: list[str]


@dataclass(frozen=True)
class Refused:
    code: str
    errors: list[str] = field(default_factory=list)


def is_lines(name: str) -> bool:
    return name.lower().endswith((".jsonl", ".ndjson"))


def validator_of(schema: Any) -> Validator:
    if not isinstance(schema, dict | bool):
        raise ClawlineError("BAD_SCHEMA", "The schema must be a JSON object.")
    kind = validator_for(schema, default=Draft202012Validator)
    try:
        kind.check_schema(schema)  # type: ignore[arg-type]
    except SchemaError as error:
        raise ClawlineError("BAD_SCHEMA", f"The schema is invalid: {_describe(error)}") from None
    # With an empty registry, a `$ref` is never fetched.
    return kind(schema, registry=Registry())


def judge(
    raw: bytes, validator: Validator, *, lines: bool, model: type[Record] | None = None
) -> Accepted | Refused:
    """In JSON Lines, the schema is each line's. `model` is the one that the schema came from."""
    try:
        parsed = parse(raw, lines=lines)
        data = serialise(parsed.value, lines=lines)
    except ClawlineError as error:
        return Refused(error.code, [error.message])
    if errors := _schema_errors(parsed, validator, model):
        return Refused("SCHEMA_INVALID", errors)
    return Accepted(parsed.value, data, parsed.cleaning)


def _schema_errors(parsed: Parsed, validator: Validator, model: type[Record] | None) -> list[str]:
    places = [f"Line {number}: " for number in parsed.line_numbers]
    values = zip(places, parsed.value, strict=True) if places else [("", parsed.value)]
    errors = (
        place + error for place, value in values for error in _errors(value, validator, model)
    )
    try:
        return list(itertools.islice(errors, _MAX_ERRORS))
    except Unresolvable as error:
        raise ClawlineError(
            "BAD_SCHEMA", f"The schema refers to {error.ref}. Put it in the same file."
        ) from None


def _errors(value: Any, validator: Validator, model: type[Record] | None) -> Iterator[str]:
    """A model judges ten times faster, and jsonschema's errors are clearer to an agent."""
    refusal = None
    if model:
        try:
            model.model_validate(value, strict=True)
        except pydantic.ValidationError as error:
            refusal = explain(error)
        else:
            return
    for found in validator.iter_errors(value):
        refusal = None
        yield _describe(found)
    # The model is the stricter: jsonschema takes 1.0 as an integer, and `$` before a newline.
    if refusal:
        yield refusal


def _describe(error: ValidationError | SchemaError) -> str:
    """The library's message starts with the whole value, which would bury the rule it broke."""
    shown = repr(error.instance)
    message = error.message.replace(shown, one_line(shown, 60), 1)
    if error.validator in ("maxLength", "maxItems"):
        message += f" (the limit is {error.validator_value})"
    return one_line(f"{error.json_path}: {message}", 400)
