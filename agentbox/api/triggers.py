"""Triggers: what makes an agent speak first."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from agentbox.api.operation import Operation, RequestKey, Route
from agentbox.identity.rights import Right

MAX_TRIGGER_CHARACTERS = 20_000

TriggerId = Annotated[int, Meta(ge=1, le=2**62, description="The trigger's number.")]
After = Annotated[int, Meta(ge=0, le=2**62, description="Start after this id.")]
Short = Annotated[str, Meta(max_length=2048)]
When = Annotated[
    str,
    Meta(
        max_length=200,
        description="In the user's words and time zone, such as '17:00', 'in 20 minutes', "
        "'tomorrow 9am' or 'every weekday at 8'. Cron and RFC 3339 work too.",
    ),
]


def _text(description: str) -> Meta:
    return Meta(max_length=MAX_TRIGGER_CHARACTERS, description=description)


class LastRun(Struct, frozen=True):
    at: Annotated[int, Meta(description="When it began, in Unix seconds.")]
    outcome: Literal["answered", "silent", "failed", "skipped"]
    text: Annotated[str, Meta(description="Its answer, cut short, or why there is none.")] = ""
    late: Annotated[str, Meta(description="If it was late, what it said of that.")] = ""


class TriggerInfo(Struct, kw_only=True):
    id: int
    agent: str
    text: str
    kind: Literal["cron", "every", "at", "webhook", "pod"]
    when: Annotated[str, Meta(description="What sets it off, in words.")]
    plain: Annotated[bool, Meta(description="The text is sent as it is, and no model is asked.")]
    state: Literal["waiting", "running", "paused", "ended"]
    next_at: Annotated[int | None, Meta(description="Unix seconds.")]
    next: Annotated[str | None, Meta(description="The same, in the trigger's time zone.")]
    last_run: LastRun | None
    last: Annotated[str | None, Meta(description="When that was, in the trigger's time zone.")]
    made_by: Annotated[str, Meta(description="The DID of a person's key, or of the agent.")]
    made_for: Annotated[str, Meta(description="The DID of whoever gets its answers.")]
    note: Annotated[str, Meta(description="What stops it from running, now or later.")]
    url: Annotated[str | None, Meta(description="A webhook's. Keep it secret.")] = None
    secret: Annotated[str | None, Meta(description="What a webhook's calls are signed with.")] = (
        None
    )

    earlier_runs: Annotated[
        tuple[LastRun, ...], Meta(description="Those before the last, newest first. Not in a list.")
    ] = ()

    @property
    def timing(self) -> str:
        """Such as `every 2 hours, next on Tue 3 Mar 2026 17:00 CET`."""
        if self.next is None:
            return self.when
        return f"on {self.next}" if self.kind == "at" else f"{self.when}, next on {self.next}"


class AddTrigger(Operation[TriggerInfo]):
    """Have an agent do something at set times, on a webhook's call, or when the pod changes."""

    route = Route("POST", "/v1/triggers", Right.COMMAND, status=201)
    agent: str
    text: Annotated[str, _text("What the agent is to do.")]
    cron: Annotated[Short, Meta(description="Such as '30 7 * * mon-fri'.")] | None = None
    every: Annotated[Short, Meta(description="Such as 30m, or 'weekday at 8'.")] | None = None
    at: Annotated[Short, Meta(description="Such as 17:00, 'in 2h', or RFC 3339.")] | None = None
    webhook: Annotated[bool, Meta(description="Run on each POST to a secret URL.")] = False
    pod: Annotated[Short, Meta(description="Run on changes at or under this path.")] | None = None
    time_zone: Annotated[Short, Meta(description="The operator's by default.")] | None = None
    signed: Annotated[bool, Meta(description="Make a secret that calls must sign with.")] = False
    plain: Annotated[bool, Meta(description="Send the text as it is, with no model.")] = False
    key: RequestKey = ""


class ListTriggers(Operation[list[TriggerInfo]]):
    """The triggers with their next and last runs, oldest first."""

    route = Route("GET", "/v1/triggers", Right.COMMAND)
    agent: Annotated[str, Meta(description="Only this agent's.")] | None = None
    after: After = 0
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class GetTrigger(Operation[TriggerInfo]):
    """One trigger, with its last ten runs."""

    route = Route("GET", "/v1/triggers/{id}", Right.COMMAND)
    id: TriggerId


class RunTrigger(Operation[TriggerInfo]):
    """Run a trigger now, or as soon as its present run ends. Calls that failed are run again."""

    route = Route("POST", "/v1/triggers/{id}/run", Right.COMMAND, status=202)
    id: TriggerId


class PauseTrigger(Operation[TriggerInfo]):
    """Stop a trigger's present run, and start no more until it is resumed."""

    route = Route("POST", "/v1/triggers/{id}/pause", Right.COMMAND)
    id: TriggerId


class ResumeTrigger(Operation[TriggerInfo]):
    """Let a paused trigger run again, from now on."""

    route = Route("POST", "/v1/triggers/{id}/resume", Right.COMMAND)
    id: TriggerId


class KeepTrigger(Operation[TriggerInfo]):
    """Make a trigger yours, so that it outlasts the pairing or token that made it."""

    route = Route("POST", "/v1/triggers/{id}/keep", Right.COMMAND)
    id: TriggerId


class RemoveTrigger(Operation[TriggerInfo]):
    """Remove a trigger, and stop its present run."""

    route = Route("DELETE", "/v1/triggers/{id}", Right.COMMAND)
    id: TriggerId


class OwnTrigger(Struct, omit_defaults=True):
    """As little as a model needs."""

    id: int
    text: Annotated[str, Meta(description="Its start.")]
    runs: Annotated[str, Meta(description="When, in words.")]
    note: str = ""


class OwnTriggers(Struct, omit_defaults=True):
    triggers: list[OwnTrigger]
    more_after: Annotated[int | None, Meta(description="If more follow, their `after`.")] = None


class Remind(Operation[OwnTrigger]):
    """Send the user a reminder later, once or repeatedly. Tell them the time that this returns."""

    route = Route("POST", "/v1/own-triggers/reminders", Right.ACT, status=201)
    when: When
    text: Annotated[str, _text("The message, exactly as they will get it.")]


class AddOwnTrigger(Operation[OwnTrigger]):
    """Schedule work for yourself, once or repeatedly, such as a daily briefing or a later check.

    Your answer is then sent to the user. For a fixed message, use remind.
    """

    route = Route("POST", "/v1/own-triggers", Right.ACT, status=201)
    when: When
    text: Annotated[str, _text("What to do then, in full: you will not see this conversation.")]


class ListOwnTriggers(Operation[OwnTriggers]):
    """List your reminders and scheduled work."""

    route = Route("GET", "/v1/own-triggers", Right.ACT)
    after: After = 0


class RemoveOwnTrigger(Operation[OwnTrigger]):
    """Cancel a reminder or scheduled work of yours. trigger_list gives the ids."""

    route = Route("DELETE", "/v1/own-triggers/{id}", Right.ACT)
    id: TriggerId
