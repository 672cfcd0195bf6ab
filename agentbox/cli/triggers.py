"""Schedules, reminders, webhooks and watches on the pod."""

from agentbox.api import triggers as api
from agentbox.cli.shared.group import Group, Report
from agentbox.cli.shared.parameters import Parameter
from agentbox.cli.shared.terminal import paragraphs, table, text_or_input
from agentbox.clip import shortened

TEXT = Parameter("text", parse=text_or_input, help="What the agent is to do; - is standard input.")
CAUSES = "--cron --every --at --webhook --pod --time-zone --signed --plain"
_SHOWN_CHARACTERS = 50

commands = Group()
trigger = commands.group(
    "trigger", "Have agents speak first: on a schedule, a webhook or a change."
)


@trigger.calls("add", api.AddTrigger, "agent", TEXT, CAUSES)
def add(info: api.TriggerInfo) -> Report:
    return _with_note(info, paragraphs(f"Trigger {info.id} runs {info.timing}.", _secrets(info)))


@trigger.calls("list", api.ListTriggers, "--agent --after --limit")
def list_triggers(found: list[api.TriggerInfo], request: api.ListTriggers) -> Report:
    if not found:
        return Report(found, "There are none. `agentbox trigger add` makes one.")
    heading = ("ID", "AGENT", "STATE", "WHEN", "NEXT", "LAST", "TEXT")
    rows = [
        (str(t.id), t.agent, t.state, t.when, t.next or "-", _last(t), _short(t.text))
        for t in found
    ]
    notes = [f"Trigger {each.id}: {each.note}" for each in found if each.note]
    if len(found) == request.limit:
        notes.append(f"More may follow: add --after {found[-1].id}.")
    return Report(found, table(rows, heading), notes)


@trigger.calls("show", api.GetTrigger, "id")
def show(info: api.TriggerInfo) -> Report:
    state = f"Trigger {info.id} of {info.agent} is {info.state}. It runs {info.timing}."
    last = ""
    if ran := info.last_run:
        is_in_the_note = ran.outcome == "failed" and ran.text in info.note
        said = "" if is_in_the_note else ran.text
        last = paragraphs(f"Last run: {_last(info)}. {ran.late}".strip(), said)
    return _with_note(info, paragraphs(state, info.text, _secrets(info), last))


@trigger.calls("run", api.RunTrigger, "id")
def run(info: api.TriggerInfo) -> str:
    return f"Trigger {info.id} runs now. `agentbox trigger show {info.id}` will have its answer."


@trigger.calls("pause", api.PauseTrigger, "id")
def pause(info: api.TriggerInfo) -> str:
    return f"Trigger {info.id} is paused."


@trigger.calls("resume", api.ResumeTrigger, "id")
def resume(info: api.TriggerInfo) -> Report:
    return _with_note(info, f"Trigger {info.id} runs {info.timing}.")


@trigger.calls("keep", api.KeepTrigger, "id")
def keep(info: api.TriggerInfo) -> Report:
    return _with_note(info, f"Trigger {info.id} is yours, and runs {info.timing}.")


@trigger.calls("remove", api.RemoveTrigger, "id")
def remove(info: api.TriggerInfo) -> str:
    return f"Trigger {info.id} is removed."


def _with_note(info: api.TriggerInfo, text: str) -> Report:
    return Report(info, text, [info.note] if info.note else [])


def _secrets(info: api.TriggerInfo) -> str:
    lines = [f"POST to this URL, and keep it secret:\n  {info.url}"] if info.url else []
    if info.secret:
        lines.append(f"Calls must be signed as GitHub's are, with this secret:\n  {info.secret}")
    return "\n".join(lines)


def _last(info: api.TriggerInfo) -> str:
    return f"{info.last} {info.last_run.outcome}" if info.last_run else "-"


def _short(text: str) -> str:
    return shortened(text, _SHOWN_CHARACTERS)
