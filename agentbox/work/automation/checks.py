"""The checks that this box's verifier runs. They come from its operator, never from a task."""

import msgspec

from agentbox.api.work_spaces import ListChecks, RemoveCheck, SetCheck
from agentbox.config import file
from agentbox.config.work import CHECK_NAME, CHECK_NAME_RULE, CheckSettings
from agentbox.core.core import Core, Part
from agentbox.errors import Invalid, NotFound
from agentbox.identity.did import did
from agentbox.work.checking.environment import folders_of

BUILT_IN = {"pytest": CheckSettings()}


class Checks(Part):
    def __init__(self, core: Core) -> None:
        self._core = core
        self._all = BUILT_IN | core.settings.work.checks

    async def settings_changed(self) -> None:
        self._all = BUILT_IN | file.load(self._core.home.config).work.checks

    def named(self, name: str) -> CheckSettings:
        if name not in self._all:
            raise NotFound(
                f"The verifier has no check named {name}. Its operator adds one with "
                f"`agentbox task check {name} --command ...`."
            )
        return self._all[name]

    @ListChecks.handler
    async def _list(self, *_: object) -> dict[str, CheckSettings]:
        return self._all

    @SetCheck.handler
    async def _set(self, caller: str, order: SetCheck) -> dict[str, CheckSettings]:
        name = order.name.strip().lower()
        if not CHECK_NAME.fullmatch(name):
            raise Invalid(f"A check's name is {CHECK_NAME_RULE}.")
        folders_of(order.settings)
        chosen = msgspec.json.decode(msgspec.json.encode(order.settings))
        file.change(self._core.home.config, {("work", "checks", name): chosen})
        self._all[name] = order.settings
        return await self._note_change(caller, name)

    @RemoveCheck.handler
    async def _remove(self, caller: str, order: RemoveCheck) -> dict[str, CheckSettings]:
        name = order.name.strip().lower()
        if name not in self._all:
            raise NotFound(f"No check is named {name!r:.80}. `agentbox task check` lists them.")
        file.change(self._core.home.config, {("work", "checks", name): None})
        del self._all[name]
        self._all = BUILT_IN | self._all
        return await self._note_change(caller, name)

    async def _note_change(self, caller: str, name: str) -> dict[str, CheckSettings]:
        core = self._core
        await core.db.write(
            lambda tx: core.activity.record(tx, caller, "configure", did(caller), check=name)
        )
        return self._all
