"""The public events as JSON Schemas and as an AsyncAPI document, generated from their models."""

import json
from typing import Any

import yaml
from pydantic import create_model

from clawline_shared import VERSION
from clawline_shared.bus import subjects
from clawline_shared.contracts.core import Record
from clawline_shared.contracts.events import EVENT_TYPES, TYPE_PREFIX, Event
from clawline_shared.contracts.outputs import schema_of
from clawline_shared.settings import Settings

# AsyncAPI's tools read no later draft.
_DIALECT = "http://json-schema.org/draft-07/schema#"
_ABOUT = f"""\
Structured CloudEvents. They are kept in the JetStream stream {subjects.EVENT_STREAM}, which the \
user `{subjects.User.READER}` replays by direct gets. \
A later release may add types and fields, so pass over those that you do not know.\
"""


def event_files() -> dict[str, str]:
    return {
        "schemas/asyncapi.yaml": yaml.safe_dump(_asyncapi(), sort_keys=False, width=100),
        **{
            f"schemas/events/{name}.schema.json": json.dumps(_schema(name, data), indent=2) + "\n"
            for name, data in EVENT_TYPES.items()
        },
    }


def _schema(name: str, data: type[Record]) -> dict[str, Any]:
    schema = schema_of(create_model("TypedEvent", __base__=Event, data=(data, ...)))
    schema["properties"]["type"] = {"const": TYPE_PREFIX + name, "type": "string"}
    # A field with a default is optional to a reader of the model, but every event has it.
    return {"$schema": _DIALECT, **schema, "required": list(Event.model_fields)}


def _asyncapi() -> dict[str, Any]:
    def channel(name: str) -> dict[str, Any]:
        payload = {
            "schemaFormat": "application/schema+json;version=draft-07",
            "schema": {"$ref": f"./events/{name}.schema.json"},
        }
        return {
            "address": subjects.event("{workflow}", name),
            "parameters": {"workflow": {"description": "The workflow's id."}},
            "messages": {name: {"name": TYPE_PREFIX + name, "payload": payload}},
        }

    server = {
        "host": f"127.0.0.1:{Settings.model_fields['nats_port'].default}",
        "protocol": "nats",
        "security": [{"type": "userPassword"}],
    }
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "Clawline events", "version": VERSION, "description": _ABOUT},
        "defaultContentType": "application/cloudevents+json",
        "servers": {"local": server},
        "channels": {name: channel(name) for name in EVENT_TYPES},
        "operations": {
            name: {"action": "send", "channel": {"$ref": f"#/channels/{name}"}}
            for name in EVENT_TYPES
        },
    }
