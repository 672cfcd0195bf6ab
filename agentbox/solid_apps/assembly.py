"""The parts of the identity provider, put together."""

from agentbox.core.core import Core, Part
from agentbox.governance.gate import Gate
from agentbox.pod.server import PodServer
from agentbox.solid_apps.apps import Apps
from agentbox.solid_apps.logins import Logins
from agentbox.solid_apps.profile import Profile
from agentbox.solid_apps.routes import Routes


def solid_app_parts(core: Core, pods: PodServer, gate: Gate) -> list[Part]:
    profile = Profile(core, pods)
    apps = Apps(core, pods, profile)
    logins = Logins(core, gate, apps)
    gate.listeners.append(logins.on_approval)
    return [profile, apps, logins, Routes(core, logins, profile, pods.lookups)]
