import re
from typing import Annotated

from msgspec import Meta, field

from agentbox.config.section import BadSetting, Section

CHECK_NAME = re.compile(r"[a-z0-9][a-z0-9_+-]{0,63}")
CHECK_NAME_RULE = "up to 64 lowercase letters, digits, -, _ and +"


class CheckSettings(Section, frozen=True, omit_defaults=True):
    """One table for each check that this box's verifier runs. A task gives only the name.
    `agentbox task check NAME` writes these, and needs no restart.
    """

    command: Annotated[
        tuple[str, ...],
        Meta(min_length=1, description="Run in the tree, with the patch and without."),
    ] = ("pytest", "-q")
    environment: Annotated[
        tuple[str, ...],
        Meta(
            description="Folders with the project's dependencies, such as a virtualenv. "
            "They are read-only, and each one's bin/ is on the PATH."
        ),
    ] = ()
    timeout_s: Annotated[int, Meta(gt=0, description="A longer run fails.")] = 600
    memory_mb: Annotated[int, Meta(ge=64, description="A run that needs more fails.")] = 2048

    def __post_init__(self) -> None:
        if not all(path.startswith(("/", "~")) for path in self.environment):
            raise BadSetting("environment", "lists full paths, which start with / or ~")


class WorkSettings(Section, frozen=True):
    """Accountable work."""

    invoice_rewards: Annotated[
        bool,
        Meta(
            description="Ask peers to pay this box's agents by Lightning, with invoices from its "
            "wallet. Otherwise a reward is a credit on the peer's ledger."
        ),
    ] = False
    peer_bytes: Annotated[
        int, Meta(gt=0, description="How much each peer's snapshots and other artifacts may take.")
    ] = 5 << 30
    checks: dict[str, CheckSettings] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in self.checks:
            if not CHECK_NAME.fullmatch(name):
                raise BadSetting(f"checks.{name}", f"is no check name; use {CHECK_NAME_RULE}")
