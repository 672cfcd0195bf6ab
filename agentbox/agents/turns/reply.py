"""How a turn ends."""

from dataclasses import dataclass

from agentbox.agents.conversations.records import Status
from agentbox.api.agents import Answer, RunStatus
from agentbox.api.files import File


@dataclass
class Reply:
    text: str
    status: Status = "answered"
    outcome: RunStatus = "completed"
    actions: tuple[str, ...] = ()
    record: str | None = None
    """The path in the operator's pod of the page that holds the exchange."""
    finish_reason: str = "stop"
    files: tuple[File, ...] = ()
    """What comes with the answer. The agent may read each from the operator's pod."""
    transcript: str = ""
    """What was heard in the message's voice notes."""

    def as_answer(self) -> Answer:
        return Answer(self.text, self.outcome == "completed", self.record)


def unanswered(reason: str, outcome: RunStatus = "failed") -> Reply:
    return Reply(reason, "unanswered", outcome)
