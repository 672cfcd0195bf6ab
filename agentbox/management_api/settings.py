"""Applying changed settings to the running box."""

import asyncio
from dataclasses import dataclass, field

from agentbox.api.settings import AppliedSettings, ApplySettings
from agentbox.config import file, timing
from agentbox.core.core import Core, Part
from agentbox.errors import NotFound
from agentbox.identity.did import did


@dataclass
class SettingsOperations(Part):
    core: Core
    _applying: asyncio.Lock = field(default_factory=asyncio.Lock)

    @ApplySettings.handler
    async def _apply(self, caller: str, _: ApplySettings) -> AppliedSettings:
        core = self.core
        async with self._applying:
            if not core.home.config.exists():  # It would read as the defaults, with no agents.
                raise NotFound(f"{core.home.config} is missing. Copy it from a backup.")
            saved = file.load(core.home.config)
            settings = timing.in_force(core.settings, saved)
            changed = " ".join(timing.differences(core.settings, settings))
            core.take_settings(settings)
            for listener in core.on_settings:
                await listener()
            if changed:
                await core.db.write(
                    lambda tx: core.activity.record(
                        tx, caller, "configure", did(caller), settings=changed
                    )
                )
            return AppliedSettings(list(timing.differences(settings, saved)))
