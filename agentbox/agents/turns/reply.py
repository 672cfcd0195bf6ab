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
    cause: str = ""
    """Why there is no answer: the text, without its advice to the sender."""
    is_over_budget: bool = False
    unfinished: str = ""
    """What the agent had said when it was stopped. The transcript has it before the text."""

    def remark(self, words: str) -> None:
        self.text = f"{self.text}\n\n({words})".lstrip()

    def as_answer(self) -> Answer:
        is_ok = self.outcome == "completed"
        return Answer(self.text, is_ok, self.record, list(self.files), self.transcript)


def unanswered(cause: str, outcome: RunStatus = "failed", *, cure: str = "") -> Reply:
    return Reply(f"{cause} {cure}" if cure else cause, "unanswered", outcome, cause=cause)
