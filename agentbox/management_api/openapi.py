"""The OpenAPI 3.1 document, made from the operations that the box serves."""

from functools import lru_cache
from inspect import getdoc
from typing import Any

import msgspec

from agentbox.api.operation import Failure, Operation, result_type
from agentbox.identity.rights import Right

Json = dict[str, Any]

_SECURITY_SCHEMES = {
    "nip98": {"type": "http", "scheme": "Nostr", "description": "A NIP-98 event, used once."},
    "token": {"type": "http", "scheme": "bearer", "description": "An agent's token."},
}


@lru_cache(8)  # Anyone may ask for it, and making it holds the event loop up.
def openapi(kinds: tuple[type[Operation[Any]], ...], version: str, base: str) -> Json:
    (failure, *schemas), components = msgspec.json.schema_components(
        [Failure, *map(result_type, kinds), *kinds], ref_template="#/components/schemas/{name}"
    )
    paths: dict[str, Json] = {}
    for kind, result in zip(kinds, schemas, strict=False):
        route = kind.route
        schemes = ["nip98"] if route.signed_only else list(_SECURITY_SCHEMES)
        paths.setdefault(route.path, {})[route.method.lower()] = {
            "operationId": kind.__name__,
            "description": getdoc(kind),
            "security": [] if route.right is Right.PUBLIC else [{s: []} for s in schemes],
            "x-roles": list(route.right.roles),
            **_input(kind, components[kind.__name__]),
            "responses": {
                str(route.status): {"description": "Done.", **_json(result)},
                "default": {"description": "Refused or failed.", **_json(failure)},
            },
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "agentbox", "version": version},
        "servers": [{"url": base}],
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": _SECURITY_SCHEMES},
    }


def _input(kind: type[Operation[Any]], schema: Json) -> Json:
    """Share an operation's fields out between the path, and the query or the body."""
    route = kind.route
    fields = dict(schema["properties"])
    required = schema["required"]
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": fields.pop(name)}
        for name in route.parameters
    ]
    if route.has_body:
        body = schema | {"properties": fields, "required": [n for n in required if n in fields]}
        return {
            "parameters": parameters,
            "requestBody": {"required": bool(body["required"]), **_json(body)},
        }
    parameters += [
        {"name": name, "in": "query", "required": name in required, "schema": field}
        for name, field in fields.items()
    ]
    return {"parameters": parameters}


def _json(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}
