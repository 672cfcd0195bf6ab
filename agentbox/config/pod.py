from typing import Annotated

from msgspec import Meta

from agentbox.config.section import Section, base_url


class PodSettings(Section, frozen=True):
    """The Solid pods."""

    quota_bytes: Annotated[int, Meta(gt=0, description="How much each pod may hold.")] = 10 << 30
    trusted_issuers: Annotated[
        tuple[str, ...],
        Meta(
            description="Solid-OIDC providers on a private network or loopback, as URLs. WebIDs "
            "and groups are looked up there too. Providers on the internet need no entry."
        ),
    ] = ()

    def __post_init__(self) -> None:
        for issuer in self.trusted_issuers:
            base_url("trusted_issuers", issuer)
