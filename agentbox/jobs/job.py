"""What a job is. Each feature defines its own kinds, as subclasses."""

from typing import ClassVar

from msgspec import Struct

from agentbox.handlers import HasHandler

DAY_SECONDS = 86400


class Job(Struct, HasHandler, frozen=True, omit_defaults=True):
    """A subclass's kind and fields are stored, so changing them takes a migration.

    A crash can come between a job's effect and the record that it is done. So running a job a
    second time must be harmless, or its handler must call `JobQueue.mark_acted` first.
    """

    kind: ClassVar[str]
    at_once: ClassVar[int] = 1
    """How many jobs of a lane may be under way together. They still start in order."""
    is_routine: ClassVar[bool] = False
    """The box always owes it, so it is listed only once it has failed."""
    patience_seconds: ClassVar[float] = 7 * DAY_SECONDS
    """A failure that has not passed by this age counts as lasting."""

    @property
    def subject(self) -> str:
        """What it is about, with no content. A kind has at most one job for each subject."""
        return ""

    @property
    def lane(self) -> str:
        """The jobs of one lane run in order. Lanes run side by side, and may mix kinds."""
        return f"{self.kind} {self.subject}"

    @property
    def waits_for_resume(self) -> bool:
        """Whether a restored box keeps it back until the operator resumes."""
        return True
