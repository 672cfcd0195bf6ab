"""The sandbox of the boxes that run as threads of a test."""

from agentbox.sandbox.launcher import Sandbox

_working = set()


class ProbedOnce(Sandbox):
    """Takes a backend that has worked in this process to work again.

    The probe costs more than all the rest of a box's start. What a box runs is confined as
    ever, and both a box in its own process and the sandbox's own tests always probe.
    """

    async def _try(self, backend):
        if backend in _working:
            return None
        failure = await super()._try(backend)
        if failure is None:
            _working.add(backend)
        return failure
