import re
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import force_setattr

from agentbox.config.section import BadSetting, Section

Who = Literal["members", "anyone"]


class RelaySettings(Section, frozen=True):
    """The Nostr relay."""

    read: Annotated[
        Who,
        Meta(
            description='Who may read: "members" or "anyone". Gift wraps and the private kinds '
            "stay with their parties either way."
        ),
    ] = "members"
    write: Annotated[Who, Meta(description='Who may publish: "members" or "anyone".')] = "members"
    retention_days: Annotated[
        int,
        Meta(
            ge=0,
            le=36500,
            description="Delete events this long after they arrive; 0 keeps them. Work evidence, "
            "undelivered mail, deletion requests and replaceable events always stay.",
        ),
    ] = 0
    wallet_keys: Annotated[
        tuple[str, ...],
        Meta(
            description="The two hex public keys of a Nostr Wallet Connect link that runs over "
            "this relay. They may use the wallet kinds, and no others, without AUTH."
        ),
    ] = ()

    def __post_init__(self) -> None:
        keys = tuple(key.strip().lower() for key in self.wallet_keys)
        if not all(re.fullmatch("[0-9a-f]{64}", key) for key in keys):
            raise BadSetting("wallet_keys", "must list public keys of 64 hex digits each")
        force_setattr(self, "wallet_keys", keys)
