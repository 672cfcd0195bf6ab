"""The one service for turns: it submits them, waits for them, stops them and streams their events.

A turn is a job, so it outlives a restart. `handler.py` does the job, and ends it with `finish`.
"""

import asyncio
import dataclasses
import itertools
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

import msgspec
from msgspec.structs import replace

from agentbox.agents.runtimes.base import Orchestrator
from agentbox.agents.runtimes.output import KEPT_CHARACTERS
from agentbox.agents.turns.delivery import Delivery
from agentbox.agents.turns.events import EventStream, LogText, TurnEvent
from agentbox.agents.turns.reply import Reply, unanswered
from agentbox.agents.turns.request import TurnRequest
from agentbox.agents.turns.steps import StepLog
from agentbox.api.agents import RunInfo
from agentbox.api.turns import ToolStep
from agentbox.background import retry
from agentbox.core.behalf import guest
from agentbox.core.core import Core, Part
from agentbox.core.workspaces import guest_side
from agentbox.errors import AgentboxError, NotFound, Unavailable
from agentbox.jobs.job import Job
from agentbox.jobs.store import next_in_lane
from agentbox.storage.database import Transaction

REMEMBERED_TURNS = 100
"""So many ended turns keep their latest output."""
STOPPED = "Stopped."
WAITING = "This waits until I have answered your last message."
_EXIT_CODES = {"completed": 0, "failed": 1}


@dataclass
class LiveTurn:
    request: TurnRequest
    info: RunInfo | None
    """A slash command that wakes no runtime has none, and is not listed."""
    events: EventStream = field(default_factory=EventStream)
    number: int = field(default_factory=itertools.count().__next__)
    steps: StepLog = field(default_factory=StepLog)
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    begun: bool = False
    """From here on the handler ends the turn. Before, stopping it just takes it off the queue."""
    told_of_delay: bool = False
    reply: Reply | None = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def is_queued(self) -> bool:
        return not self.begun and self.reply is None


class Turns(Part):
    def __init__(self, core: Core, orchestrator: Orchestrator, delivery: Delivery) -> None:
        self._core, self._orchestrator, self._delivery = core, orchestrator, delivery
        self.on_submitted: list[Callable[[Transaction, TurnRequest], None]] = []
        self._live: dict[str, LiveTurn] = {}
        self._ended: OrderedDict[str, LiveTurn] = OrderedDict()
        self.on_finish: list[Callable[[Transaction, TurnRequest, Reply], object]] = []

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        for request in self._core.jobs.owed(TurnRequest):
            self.live(request)
        yield

    async def hang_up(self) -> None:
        for turn in self._live.values():
            turn.events.close()
            turn.ended.set()

    def submit(self, tx: Transaction, request: TurnRequest) -> None:
        if not request.workspace and (party := guest(self._core.grants, request.sources)):
            request = replace(request, workspace=guest_side(party))
        tx.after_commit(partial(self.live, request))
        if self._is_first_to_wait(tx, request):
            text = f"{WAITING} /stop stops both." if request.may_command else WAITING
            tx.after_commit(lambda: self.live(request).events.add(ToolStep(text)))
            if request.reply_to and not request.reply_to.numbered:
                self._delivery.say_progress(tx, request, text)
        for listener in self.on_submitted:
            listener(tx, request)
        self._core.jobs.put(tx, request)

    def _is_first_to_wait(self, tx: Transaction, request: TurnRequest) -> bool:
        """Behind a runtime's turn. The rest of a burst needs no word of its own."""
        ahead = next_in_lane(tx, request.lane, 2) if request.conversation else []
        running = self._live.get(ahead[0].subject) if len(ahead) == 1 else None
        return bool(running and running.info and not running.stopping.is_set())

    async def wait(self, turn_id: str) -> Reply:
        turn = self._known(turn_id)
        await turn.ended.wait()
        if turn.reply is None:
            raise Unavailable("The box is stopping. It will answer in the pod when it is back.")
        return turn.reply

    async def stop(self, turn_id: str) -> None:
        """Stop a turn, whether it runs or is queued. `wait` says when it has ended."""
        turn = self._live.get(turn_id)
        if turn is None or turn.stopping.is_set():
            return
        turn.stopping.set()
        if not turn.begun:
            withdraw = partial(self._withdraw, request=turn.request)
            await asyncio.shield(retry(lambda: self._core.db.write(withdraw), "stopping a turn"))

    async def events(self, turn_id: str) -> AsyncIterator[TurnEvent]:
        """From the turn's start until its end. One that ended long ago has none."""
        if turn := self._live.get(turn_id) or self._ended.get(turn_id):
            async for event in turn.events.follow():
                yield event

    def remembers(self, turn_id: str) -> bool:
        """Whether it can still be waited for."""
        return turn_id in self._live or turn_id in self._ended

    def recent(self) -> list[LiveTurn]:
        """Those under way and those that have lately ended, in the order in which they came."""
        return sorted([*self._ended.values(), *self._live.values()], key=lambda turn: turn.number)

    def under_way(self) -> list[LiveTurn]:
        """The turns that a runtime takes or is to take, oldest first."""
        return [turn for turn in self._live.values() if turn.info]

    def info(self, turn_id: str) -> RunInfo:
        turn = self._live.get(turn_id) or self._ended.get(turn_id)
        if turn and turn.info:
            tail = self._core.privacy.mask(turn.events.log_tail(KEPT_CHARACTERS))
            return replace(turn.info, log_tail=tail, queued=turn.is_queued)
        stored = self._core.db.reader.execute(
            "SELECT record FROM runs WHERE id = ?", (turn_id,)
        ).get
        if stored is None:
            raise NotFound("No run has that id. GET /v1/tasks lists those under way.")
        return msgspec.json.decode(stored, type=RunInfo)

    def needs_runtime(self, request: TurnRequest) -> bool:
        if request.command and request.command.name != "retry":
            return False
        return self._orchestrator.can_answer(self._core.agent_name(request.agent) or "")

    def live(self, request: TurnRequest) -> LiveTurn:
        if request.id not in self._live:
            name = self._core.agent_name(request.agent) or ""
            info = RunInfo(task_id=request.id, agent=name, started_at=request.arrived_at)
            is_listed = request.conversation is None or self.needs_runtime(request)
            self._live[request.id] = LiveTurn(request, info if is_listed else None)
        return self._live[request.id]

    async def say_delayed(self, request: TurnRequest, cause: str) -> None:
        """Tell the sender of mail, once, that its turn has to wait."""
        turn = self.live(request)
        if request.reply_to and not turn.told_of_delay and not self._core.restore_pause:
            turn.told_of_delay = True
            why = f" {self._core.privacy.mask(cause)}" if request.may_command else ""
            text = f"I have your message, and will answer as soon as I can.{why}"
            with suppress(AgentboxError):
                await self._core.db.write(lambda tx: self._delivery.say_progress(tx, request, text))

    def finish(self, tx: Transaction, request: TurnRequest, reply: Reply) -> None:
        """Deliver a turn's answer, and record how it ended."""
        turn = self.live(request)
        info = turn.info and replace(
            turn.info,
            status=reply.outcome,
            exit_code=_EXIT_CODES.get(reply.outcome),
            ended_at=int(time.time()),
            record=reply.record,
            files=list(reply.files),
        )
        if info:
            row = (request.id, msgspec.json.encode(info))
            tx.execute("INSERT OR REPLACE INTO runs (id, record) VALUES (?, ?)", row)
        self._delivery.deliver(tx, request, reply)
        for listener in self.on_finish:
            listener(tx, request, reply)
        tx.after_commit(partial(self._retire, turn, info, reply))

    def on_job_given_up(self, tx: Transaction, job: Job, reason: str) -> None:
        if isinstance(job, TurnRequest):
            self.finish(tx, job, unanswered(f"That got no answer. {reason}"))

    def on_job_failed(self, kind: str, turn_id: str, cause: str) -> None:
        """A turn is still live here only if its end could not be stored. Nobody may wait on."""
        if kind == TurnRequest.kind and (turn := self._live.get(turn_id)):
            info = turn.info and replace(turn.info, status="failed")
            self._retire(turn, info, unanswered(cause))

    def _withdraw(self, tx: Transaction, request: TurnRequest) -> None:
        self._core.jobs.cancel(tx, request)
        self.finish(tx, request, unanswered(STOPPED, "stopped"))

    def _retire(self, turn: LiveTurn, info: RunInfo | None, reply: Reply) -> None:
        turn.info, turn.reply = info, reply
        if reply.outcome == "failed":
            turn.events.add(LogText(f"\n{reply.text}\n"))
        turn.events.close()
        turn.ended.set()
        self._live.pop(turn.request.id, None)
        short = turn.events.shortened(KEPT_CHARACTERS)
        self._ended[turn.request.id] = dataclasses.replace(turn, events=short)
        if len(self._ended) > REMEMBERED_TURNS:
            self._ended.popitem(last=False)

    def _known(self, turn_id: str) -> LiveTurn:
        if turn := self._live.get(turn_id) or self._ended.get(turn_id):
            return turn
        raise NotFound("That turn ended too long ago. Its answer is in the pod.")
