"""The parts of the triggers' feature, put together."""

from agentbox.agents.assembly import Agents
from agentbox.core.core import Core, Part
from agentbox.core.slots.pods import Pods
from agentbox.governance.alerts import Alerts
from agentbox.mesh.outbound.mailer import Mailer
from agentbox.triggers.answers import Answers
from agentbox.triggers.clock_changes import ClockChanges
from agentbox.triggers.commands import TriggerCommands
from agentbox.triggers.operations import TriggerOperations
from agentbox.triggers.pod_changes import PodChanges
from agentbox.triggers.runs import Runs
from agentbox.triggers.tools import TriggerTools
from agentbox.triggers.webhooks import Webhooks


def trigger_parts(
    core: Core, pods: Pods, mailer: Mailer, alerts: Alerts, agents: Agents
) -> list[Part]:
    answers = Answers(core, alerts, mailer, agents.expiry)
    runs = Runs(core, agents.turns, alerts, answers)
    clock_changes, pod_changes = ClockChanges(core, runs), PodChanges(core, runs)
    operations = TriggerOperations(core, runs, pod_changes, pods, agents.orchestrator)
    commands = TriggerCommands(core, operations)

    agents.commands.handlers["remind"] = commands.remind
    agents.commands.handlers["triggers"] = commands.triggers
    agents.turns.on_finish.append(runs.on_turn_finished)
    core.grants.listeners.append(runs.on_grant)
    core.jobs.on_give_up.append(runs.on_job_given_up)
    core.jobs.on_clock_set_back.append(clock_changes.set_back.set)
    tools, webhooks = TriggerTools(core, operations), Webhooks(core, runs)
    return [answers, runs, clock_changes, pod_changes, operations, tools, webhooks]
