"""The OpenAPI document, generated from the routes and their models."""

from collections.abc import Awaitable, Callable, Set
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from pydantic import TypeAdapter

from clawline_monitor.queries import Query
from clawline_monitor.shapes import Refusal
from clawline_shared import VERSION

JSON = "application/json"


@dataclass(frozen=True)
class Route:
    """The handler's docstring is the route's description."""

    path: str
    handler: Callable[[web.Request, Any], Awaitable[Any]]
    query: type[Query]
    reply: type
    # The streams that must have been read before it can answer.
    needs: Set[str] = frozenset()
    media_type: str = JSON


def document(routes: list[Route]) -> dict[str, Any]:
    models: set[type] = {
        Refusal,
        *(route.query for route in routes),
        *(route.reply for route in routes),
    }
    references, shared = TypeAdapter.json_schemas(
        [(model, "validation", TypeAdapter(model)) for model in models],
        ref_template="#/components/schemas/{model}",
    )
    schemas = shared["$defs"]
    queries = {query: schemas.pop(query.__name__) for query in {route.query for route in routes}}

    def response(model: type, media_type: str, description: str) -> dict[str, Any]:
        schema = references[model, "validation"]
        return {"description": description, "content": {media_type: {"schema": schema}}}

    def operation(route: Route) -> dict[str, Any]:
        parameters = [
            {
                "name": name,
                "in": "path" if f"{{{name}}}" in route.path else "query",
                "required": f"{{{name}}}" in route.path,
                "schema": schema,
            }
            for name, schema in queries[route.query]["properties"].items()
        ]
        return {
            "operationId": route.handler.__name__.strip("_"),
            "description": " ".join((route.handler.__doc__ or "").split()),
            "parameters": parameters,
            "responses": {
                "200": response(route.reply, route.media_type, "The answer"),
                "default": response(Refusal, JSON, "A refusal, with its reason"),
            },
        }

    return {
        "openapi": "3.1.0",
        "info": {"title": "Clawline monitor", "version": VERSION},
        # Relative to this document, so that it holds under any prefix.
        "servers": [{"url": ".."}],
        "paths": {route.path: {"get": operation(route)} for route in routes},
        "security": [{}, {"token": []}],
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
