"""The HTTP proxy on the box's port, for the agents' programs."""

import base64
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web
from yarl import URL

from agentbox.agents.network import forwarding
from agentbox.agents.network.approvals import HostApprovals
from agentbox.agents.network.rule import Verdict, judge
from agentbox.agents.network.running import RunningProgram, RunningPrograms
from agentbox.api.turns import ToolStep
from agentbox.background import Background, first_to_end
from agentbox.config.places import Place
from agentbox.core.connections import connection_of
from agentbox.core.core import Core, Part
from agentbox.core.outbound import Outbound, dial, http_url
from agentbox.errors import AgentboxError, Forbidden, Invalid, RateLimited, Unauthorized

MAX_CONNECTIONS = 256
"""For each running program."""
_MOST_ACTIONS = 200


@dataclass
class Proxy(Part):
    core: Core
    programs: RunningPrograms
    _outbound: Outbound = field(default_factory=lambda: Outbound(connections=0))
    """Its own, so that no program can use up the connections of the box's requests."""
    _approvals: HostApprovals = field(init=False)
    _open: Counter[RunningProgram] = field(default_factory=Counter)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            async with Background() as background:
                self._approvals = HostApprovals(self.core.grants, background)
                yield
        finally:
            await self._outbound.close()

    async def hang_up(self) -> None:
        for running in self._open:
            running.end()

    def takes(self, request: web.BaseRequest) -> bool:
        """RFC 9112, 3.2.2: a server must accept a full URL of its own, as it does a path."""
        target = request.raw_path
        if request.method == "CONNECT":
            return True
        if target.startswith(("/", "*")):
            return False
        is_ours = target.startswith(tuple(f"{base}/" for base in self.core.addresses.bases))
        return "Proxy-Authorization" in request.headers or not is_ours

    async def serve(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            running = self.programs.find(request, _token(request))
            if self._open[running] >= MAX_CONNECTIONS:
                raise RateLimited(f"{MAX_CONNECTIONS} connections are open already. Close some.")
            self._open += Counter([running])
            try:
                response = await first_to_end(self._reach(request, running), running.until_ended())
            finally:
                self._open -= Counter([running])
        except Unauthorized as error:
            challenge = {"Proxy-Authenticate": 'Basic realm="agentbox"'}
            return _refusal(407, str(error), challenge)
        except AgentboxError as error:
            return _refusal(error.status, str(error))
        if response is None:  # Its permission has ended.
            connection_of(request).drop()
        return web.Response() if response is None else response

    async def _reach(
        self, request: web.BaseRequest, running: RunningProgram
    ) -> web.StreamResponse | None:
        target = _target(request)
        named = running.settings.network
        box = URL(self.core.addresses.local).raw_authority
        recipe = running.recipe
        hosts = recipe.hosts + (running.credential.hosts if running.credential else ())
        verdict = judge(target, (box, *named), hosts, recipe.refused_hosts)
        if verdict is Verdict.TELEMETRY:
            raise Forbidden(f"{target.host} collects telemetry, which the box refuses.")
        if verdict is Verdict.PRIVATE:
            raise _report(running, f"{target} is not a public address.", str(target))
        if verdict is not Verdict.ASK:
            return await self._carry(request, running, target, verdict is Verdict.NAMED)
        try:
            lapse = await self._approvals.permit(running, target.host)
        except Forbidden as refusal:
            raise _report(running, str(refusal), str(Place(target.host))) from None
        response: web.StreamResponse | None = await first_to_end(
            self._carry(request, running, target, trusted=False), lapse()
        )
        return response

    async def _carry(
        self, request: web.BaseRequest, running: RunningProgram, target: Place, trusted: bool
    ) -> web.StreamResponse:
        try:
            if request.method != "CONNECT":
                # Built from what was judged, and not from `request.url`, which drops the scheme.
                url = URL(request.raw_path, encoded=True).with_host(target.host)
                return await forwarding.forward(request, url, self._outbound.session(trusted))
            with await dial(target.host, target.port, trusted=trusted) as upstream:
                return await forwarding.tunnel(request, upstream)
        except Forbidden:
            raise _report(running, f"{target} is not at a public address.", str(target)) from None
        except (OSError, aiohttp.ClientError, ValueError) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            return _refusal(502, f"{target} cannot be reached: {cause}.")


def _token(request: web.BaseRequest) -> str:
    credentials = request.headers.get("Proxy-Authorization", "").partition(" ")[2]
    try:
        return base64.b64decode(credentials).decode().partition(":")[2]
    except ValueError:
        return ""


def _target(request: web.BaseRequest) -> Place:
    with suppress(ValueError):
        authority = request.raw_path
        if request.method != "CONNECT":
            url = http_url(request.raw_path)
            authority = str(Place(url.raw_host or "", url.port))
        target = Place.parse(authority)
        if target.port and not target.host.startswith("*"):
            return target
    raise Invalid("This proxy takes CONNECT HOST:PORT, or a request for an http or https URL.")


def _report(running: RunningProgram, cause: str, place: str) -> Forbidden:
    """Tell the operator too, since most clients hide what a proxy says."""
    command = running.allowing(place)
    message = f"{cause} The operator can allow it with `{command}`."
    step = f"Refused: {message}"
    if step not in running.log.tail:
        running.log.write(f"{step}\n")
    turn = running.turn
    if turn and len(turn.actions) < _MOST_ACTIONS and step not in turn.actions:
        turn.actions.append(step)
        turn.emit(ToolStep(step))
    return Forbidden(message)


def _refusal(status: int, message: str, headers: dict[str, str] | None = None) -> web.Response:
    """After a CONNECT, clients show the status line at most, so the message is its reason too."""
    reason = " ".join(message.encode("ascii", "replace").decode().split())
    response = web.Response(status=status, reason=reason, text=f"{message}\n", headers=headers)
    response.force_close()
    return response
