"""The turns that a chat shows although no transcript has them."""

import time

from agentbox.agents.conversations.expiry import SILENCE_SECONDS
from agentbox.agents.turns.request import FilePart, ForTask, ForTrigger, TextPart, TurnRequest
from agentbox.agents.turns.service import LiveTurn
from agentbox.api.conversations import OpenTurn, Origin
from agentbox.core.behalf import for_operator
from agentbox.core.core import Core


def open_turns(core: Core, recent: list[LiveTurn], agent: str) -> list[OpenTurn]:
    """Those under way, and those of this conversation that ended without a record.

    A message that was stopped in the queue is one of the latter, and so is /status.
    """
    found: list[OpenTurn] = []
    for turn in recent:
        request, reply = turn.request, turn.reply
        if request.agent != agent:
            continue
        origin = _origin(core, request)
        command = request.command.name if request.command else ""
        if reply is None:
            is_shown = origin == "operator" or turn.info is not None
        elif command == "new" and reply.outcome == "completed":
            found = [earlier for earlier in found if earlier.state != "ended"]
            continue
        else:
            is_fresh = request.arrived_at > time.time() - SILENCE_SECONDS
            is_shown = origin == "operator" and reply.record is None and is_fresh
        if is_shown:
            found.append(_as_shown(core, turn, origin))
    return found


def _origin(core: Core, request: TurnRequest) -> Origin:
    if isinstance(request.purpose, ForTask):
        return "task"
    if request.conversation == core.operator:
        return "operator"
    if not for_operator(core.grants, request.sources):
        return "guest"
    return "trigger" if isinstance(request.purpose, ForTrigger) else "program"


def _as_shown(core: Core, turn: LiveTurn, origin: Origin) -> OpenTurn:
    request, reply = turn.request, turn.reply
    texts = [part.text for part in request.content if isinstance(part, TextPart)]
    files = [part.file for part in request.content if isinstance(part, FilePart)]
    is_shown = origin in ("operator", "trigger")  # A trigger's own words follow the box's.
    return OpenTurn(
        id=request.id,
        origin=origin,
        text=core.privacy.mask(texts[-1]) if is_shown and texts else "",
        at=request.arrived_at,
        files=files if is_shown else [],
        state="ended" if reply else "running" if turn.begun else "queued",
        can_stop=reply is None and turn.info is not None,
        answer=reply.text if reply else "",
        ok=reply is None or reply.outcome == "completed",
    )
