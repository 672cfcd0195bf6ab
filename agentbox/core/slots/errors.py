from agentbox.errors import Conflict, Unavailable


class AdapterDisabled(Unavailable):
    code = "adapter-disabled"

    @classmethod
    def of(cls, slot: str) -> "AdapterDisabled":
        return cls(
            f"The {slot} slot is off. Run `agentbox config set adapters.{slot} local`, "
            "and restart the box."
        )


class AdapterDown(Unavailable):
    code = "adapter-down"


class AdapterWriteRejected(Unavailable):
    """The redaction service is down, and its policy is strict."""

    code = "adapter-write-rejected"


class AlreadyClaimed(Conflict):
    code = "already-claimed"
