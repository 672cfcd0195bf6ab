"""The console's parts."""

from agentbox.console.devices import Devices
from agentbox.console.server import Console
from agentbox.console.sessions import Sessions
from agentbox.console.stream import ChangeStream
from agentbox.core.core import Core, Part


def console_parts(core: Core) -> list[Part]:
    devices = Devices(core)
    core.auth.on_use = devices.note_use
    return [Console(core), ChangeStream(core), Sessions(core), devices]
