"""A KernelSession: one kernel's life, and the traces of its cells."""

import asyncio
from dataclasses import dataclass

from agentbox.api.harness import CellError, CellResult, ExecutionTrace, Outcome
from agentbox.harness import wire
from agentbox.harness.kernels.process import Kernel, KernelDied
from agentbox.harness.kernels.traces import Run, Traces

INTERRUPT_AGAIN_SECONDS, KILL_SECONDS = 1, 3
SIGNAL_SECONDS = 0.2


@dataclass(frozen=True)
class Cell:
    code: str
    result: CellResult
    trace: ExecutionTrace


class Session:
    """Its owner makes one request at a time, and does not cancel one."""

    def __init__(self, kernel: Kernel, traces: Traces, owner: str, sandbox: str) -> None:
        self.kernel = kernel
        self._traces = traces
        self._sandbox = sandbox
        self.trajectory = traces.trajectory(owner, "kernel")
        self._running = False
        self._stopped_by: Outcome | None = None
        self._timer: asyncio.TimerHandle

    async def execute(self, code: str, timeout: float) -> Cell:
        run = Run(code)
        cell_id = self.trajectory.length + 1
        answer = await self.ask(wire.Execute(code), timeout)
        stdout, stderr, late = self.kernel.take_output()
        run.stdout, run.stderr = self.kernel.whole_output()
        run.result, run.pictures = answer.result or "", answer.images[: wire.MAX_IMAGES]
        run.outcome = self._stopped_by or ("exception" if answer.error else "ok")
        if error := answer.error:
            run.error = f"{error.type}: {error.message}"
        trace = await self._traces.record(self.trajectory, "exec", run)
        result = CellResult(
            stdout=stdout,
            stderr=stderr,
            result=answer.result,
            exception=answer.error,
            outcome=run.outcome,
            state_survived=self.kernel.alive,
            duration_ms=trace.duration_ms,
            cell_id=cell_id,
            trace_urn=trace.trace_urn,
            sandbox=self._sandbox,
            images=run.pictures,
            late_output=late,
        )
        return Cell(code, result, trace)

    async def ask(self, request: wire.Request, timeout: float) -> wire.Answer:
        """After the timeout, interrupt; if that does not help, kill."""
        self._running = True
        self._stopped_by = None
        self._timer = asyncio.get_running_loop().call_later(timeout, self._overdue, 0)
        try:
            answer = await self.kernel.ask(request, self.trajectory.length + 1)
        except KernelDied as death:
            message = f"The kernel ended because {death}. Its variables are lost; files remain."
            answer = wire.Answer(error=CellError("KernelDied", message, []))
        finally:
            self._running = False
            self._timer.cancel()
        if self._stopped_by and not (answer.error and answer.error.type == "KeyboardInterrupt"):
            await asyncio.sleep(SIGNAL_SECONDS)  # A signal on its way must not hit the next cell.
        if self._stopped_by == "timeout":
            state = "remain" if self.kernel.alive else "are lost, since it had to be killed"
            message = f"The cell ran past its timeout of {timeout:g} s. The variables {state}."
            lines = answer.error.traceback if answer.error else []
            answer.error = CellError("TimeoutError", message, lines)
        return answer

    def interrupt(self) -> bool:
        if self._running:
            self._stopped_by = self._stopped_by or "interrupt"
            self.kernel.interrupt()
        return self._running

    def _overdue(self, seconds: float) -> None:
        self._stopped_by = "timeout"
        if seconds >= KILL_SECONDS:
            self.kernel.kill("it ignored the interrupt")
            return
        self.kernel.interrupt()
        later = KILL_SECONDS if seconds else INTERRUPT_AGAIN_SECONDS
        self._timer = asyncio.get_running_loop().call_later(later - seconds, self._overdue, later)
