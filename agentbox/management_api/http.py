"""Operations as HTTP routes, and failures as responses."""

import logging
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from agentbox.agents.network.proxy import Proxy
from agentbox.api.operation import Failure, Operation
from agentbox.config.section import BadSetting, out_of_bounds
from agentbox.core.connections import connection_of
from agentbox.core.core import Core
from agentbox.core.operations import ANONYMOUS
from agentbox.core.responses import json_response, read_body
from agentbox.errors import AgentboxError, Forbidden, Invalid, Unauthorized
from agentbox.identity.rights import Right
from agentbox.storage.connection import naming_damage

MAX_PUBLIC_BODY_BYTES = 64 * 1024

_HANDSHAKE = ("expect", "upgrade", "connection", "sec-websocket-")
BaseHandler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A malformed request gets its 400. Anyone can send one, and its text may hold a token."""
    error = record.exc_info and record.exc_info[1]
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)


log = logging.getLogger(__name__)
log.addFilter(_is_our_fault)


def operation_routes(core: Core) -> list[web.RouteDef]:
    # A literal path goes first, so that /x/search is not taken for /x/{key}.
    kinds = sorted(core.operations.handlers, key=lambda kind: len(kind.route.parameters))
    return [
        # aiohttp's own pattern for a parameter refuses braces.
        web.route(kind.route.method, kind.route.path.replace("}", ":[^/]+}"), _handler(core, kind))
        for kind in kinds
    ]


def admitting(handler: BaseHandler, proxy: Proxy | None) -> BaseHandler:
    """What comes before any middleware."""

    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        await connection_of(request).wait_for_turn()
        if proxy and proxy.takes(request):
            return await proxy.serve(request)
        # aiohttp reads these headers itself, and fails on odd bytes.
        if "Expect" in (sent := request.headers) or "Upgrade" in sent:
            for name, value in sent.items():
                if name.lower().startswith(_HANDSHAKE) and not value.isascii():
                    raise web.HTTPBadRequest(text=f"Send only ASCII in the {name} header.")
        return await handler(request)

    return handle


@web.middleware
async def failures_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        with naming_damage():
            return await handler(request)
    except AgentboxError as error:
        challenge = {"WWW-Authenticate": "Nostr"} if isinstance(error, Unauthorized) else {}
        return json_response(Failure(error.code, str(error)), error.status, **challenge)
    except (web.HTTPNotFound, web.HTTPMethodNotAllowed) as error:
        code = error.reason.lower().replace(" ", "-")
        message = f"This box has no {request.method} at that path; /v1/openapi.json lists its API."
        allowed = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else {}
        return json_response(Failure(code, message), error.status, **allowed)
    except ConnectionError:
        if request.transport and not request.transport.is_closing():
            raise
        return web.Response(status=400)  # The client has left, so nobody gets this.


def _handler(core: Core, kind: type[Operation[Any]]) -> Handler:
    route = kind.route

    async def public(request: web.Request) -> web.Response:
        body = b""
        if route.has_body:
            body = await read_body(request.clone(client_max_size=MAX_PUBLIC_BODY_BYTES))
        result = await core.operations.call(ANONYMOUS, parse_operation(kind, request, body))
        return json_response(result, route.status)

    async def private(request: web.Request) -> web.Response:
        admitted = await core.auth.admit(request, route.right)
        if route.signed_only and not admitted.proof.is_signed:
            raise Forbidden(
                f"{kind.__name__} names programs, files and secrets on the box's machine, so "
                "no token will do. Use the command or the console, or sign with the operator's key."
            )
        operation = parse_operation(kind, request, admitted.body)
        return json_response(await core.operations.call_for(admitted, operation), route.status)

    return public if route.right is Right.PUBLIC else private


@cache
def _path_fields(kind: type[Operation[Any]]) -> type[msgspec.Struct]:
    in_path = [one for one in msgspec.structs.fields(kind) if one.name in kind.route.parameters]
    return msgspec.defstruct("Path", [(one.name, one.type) for one in in_path])


def parse_operation(kind: type[Operation[Any]], request: web.Request, body: bytes) -> Any:
    """A path and a query hold only text, so they are converted loosely, and a body strictly."""
    try:
        if not kind.route.has_body:
            return msgspec.convert({**request.query, **request.match_info}, kind, strict=False)
        fields = msgspec.json.decode(body or b"{}", type=dict[str, Any])
        path = msgspec.convert(dict(request.match_info), _path_fields(kind), strict=False)
        return msgspec.convert(fields | msgspec.structs.asdict(path), kind)
    except (BadSetting, ValueError, RecursionError) as error:
        if bad := error if isinstance(error, BadSetting) else out_of_bounds(error):
            raise Invalid(f"{bad.key} {bad.problem}.") from None
        raise Invalid(
            f"{error}. /v1/openapi.json describes the input of {kind.__name__}."
        ) from None
