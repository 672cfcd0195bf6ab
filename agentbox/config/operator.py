from functools import cache
from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

from msgspec import Meta
from msgspec.structs import force_setattr

from agentbox.config.section import BadSetting, Section


class OperatorSettings(Section, frozen=True):
    """What the agents know about you."""

    time_zone: Annotated[
        str | None,
        Meta(
            description="For schedules, and for the time that agents are told. "
            "With none, it is this machine's.",
            examples=["Europe/London"],
        ),
    ] = None

    def __post_init__(self) -> None:
        if self.time_zone is not None:
            force_setattr(self, "time_zone", zone_name("time_zone", self.time_zone))

    @property
    def zone(self) -> ZoneInfo:
        import tzlocal

        return ZoneInfo(self.time_zone) if self.time_zone else tzlocal.get_localzone()


def zone_name(key: str, typed: str) -> str:
    """The IANA name, however its letter case and spaces were typed."""
    if name := _zone_names().get("_".join(typed.lower().split())):
        return name
    raise BadSetting(key, "must name an IANA time zone, such as Europe/London or America/New_York")


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}
