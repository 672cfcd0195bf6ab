"""The turns that runtimes are taking or have taken: listed, followed and stopped at /v1/tasks."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec
from aiohttp import web

from agentbox.agents.conversations import party_of
from agentbox.agents.output import Output
from agentbox.api import agents as api
from agentbox.errors import Conflict, Forbidden, NotFound, Unauthorized
from agentbox.identity.rights import Right
from agentbox.mesh.mail import Mail
from agentbox.runtime.core import Core, Part
from agentbox.storage.database import Transaction

KEPT_OUTPUTS = 100
_EXIT_CODES = {"completed": 0, "failed": 1}


@dataclass
class Run:
    info: api.RunInfo
    agent: str
    party: str
    output: Output = field(default_factory=Output)
    stop: asyncio.Event = field(default_factory=asyncio.Event)
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class Runs(Part):
    def __init__(self, core: Core) -> None:
        self._core = core
        self._active: dict[str, Run] = {}
        self._outputs: OrderedDict[str, Output] = OrderedDict()
        core.operations.serve(api.ListRuns, self._list)
        core.operations.serve(api.GetRun, self._get)
        core.operations.serve(api.StopRun, self._stop)

    def routes(self) -> Sequence[web.RouteDef]:
        return [web.get("/v1/tasks/{id}/logs/stream", self._stream, allow_head=False)]

    async def hang_up(self) -> None:
        for run in self._active.values():
            run.output.close()

    def begin(self, name: str, mail: Mail) -> Run:
        if mail.id not in self._active:
            info = api.RunInfo(task_id=mail.id, agent=name, started_at=int(time.time()))
            self._active[mail.id] = Run(info, mail.recipient, party_of(mail))
        return self._active[mail.id]

    def end(self, tx: Transaction, run_id: str, status: api.RunStatus, record: str | None) -> None:
        def retire() -> None:
            del self._active[run_id]
            self._outputs[run_id] = run.output
            if len(self._outputs) > KEPT_OUTPUTS:
                self._outputs.popitem(last=False)
            run.output.close()
            run.ended.set()

        if run_id not in self._active:
            return
        run = self._active[run_id]
        info = msgspec.structs.replace(
            run.info,
            status=status,
            exit_code=_EXIT_CODES.get(status),
            ended_at=int(time.time()),
            record=record,
        )
        tx.execute("INSERT OR REPLACE INTO runs VALUES (?, ?)", (run_id, msgspec.json.encode(info)))
        tx.after_commit(retire)

    def of(self, agent: str, party: str | None = None) -> list[Run]:
        runs = self._active.values()
        return [run for run in runs if run.agent == agent and party in (None, run.party)]

    def _info(self, run_id: str) -> api.RunInfo:
        if run := self._active.get(run_id):
            info = run.info
        elif record := self._core.db.reader.execute(
            "SELECT record FROM runs WHERE id = ?", (run_id,)
        ).get:
            info = msgspec.json.decode(record, type=api.RunInfo)
        else:
            raise NotFound("No run has that id. GET /v1/tasks lists those under way.")
        tail = self._core.privacy.mask(self._output(run_id).tail)
        return msgspec.structs.replace(info, log_tail=tail)

    def _output(self, run_id: str) -> Output:
        if run := self._active.get(run_id):
            return run.output
        (gone := Output()).close()
        return self._outputs.get(run_id, gone)

    async def _list(self, *_: object) -> api.RunList:
        return api.RunList([run.info for run in self._active.values()], len(self._active))

    async def _get(self, _: str, wanted: api.GetRun) -> api.RunInfo:
        return self._info(wanted.id)

    async def _stop(self, _: str, wanted: api.StopRun) -> api.RunInfo:
        if (run := self._active.get(wanted.id)) is None:
            raise Conflict(f"That run has already ended: it {self._info(wanted.id).status}.")
        run.stop.set()
        await run.ended.wait()
        return self._info(wanted.id)

    async def _stream(self, request: web.Request) -> web.StreamResponse:
        core, run_id = self._core, request.match_info["id"]
        core.grants.require(caller := await core.auth.caller(request, b""), Right.COMMAND)
        self._info(run_id)
        headers = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        await (response := web.StreamResponse(headers=headers)).prepare(request)
        with suppress(ConnectionError, Forbidden, Unauthorized):
            async for text in self._output(run_id).lines():
                core.auth.require_still(request, caller, Right.COMMAND)
                await response.write(_event("log", {"text": core.privacy.mask(text)}))
            await response.write(_event("end", {"status": self._info(run_id).status}))
        return response


def _event(name: str, data: dict[str, str]) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), msgspec.json.encode(data))
