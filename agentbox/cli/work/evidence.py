"""Reading the evidence: traces, packets and trust."""

import shutil
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from agentbox.api import work_evidence as api
from agentbox.api.work import Step
from agentbox.cli.shared.group import Group, Report
from agentbox.cli.shared.parameters import Parameter
from agentbox.cli.shared.progress import progress
from agentbox.cli.shared.terminal import AsJson, paragraphs, report, warn
from agentbox.cli.work.project import client
from agentbox.cli.work.tasks import SPACE, step_line, steps_table
from agentbox.client import Client
from agentbox.errors import Invalid, NotFound
from agentbox.times import seconds

commands = Group(connect=client)
trust = commands.group("trust", "See and change what the evidence says of a worker.")

WORKER = Parameter("worker:id", help="An agent's name, PEER/NAME, or a key.")
FOR = Parameter("--for:seconds", parse=seconds, default="90d", help="Such as 30d.")
PacketFile = Annotated[Path, typer.Argument(metavar="FILE", exists=True, dir_okay=False)]
RECORDS_AT_ONCE = 200


@commands.command()
def trace(
    subject: Annotated[str, typer.Argument(metavar="TASK", help="Or an agent, or a space.")],
    packet: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Also write the audit packet there.")
    ] = None,
    records_only: Annotated[
        bool, typer.Option("--records-only", help="Leave code and logs out of the packet.")
    ] = False,
    of_space: Annotated[
        bool, typer.Option("--space", help="Mean the space, where an agent has its name.")
    ] = False,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="So many latest tasks.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Show the history of a task, an agent or a space."""
    box = client()
    found, publish = _traced(box, subject, limit, of_space)
    sections = {
        "Verified": found.verified,
        "Missing": found.missing,
        "Consequences": [one.text for one in found.consequences],
    }
    text = paragraphs(found.summary, _by_task(found.steps), *_sections(sections))
    report(found, text, as_json=as_json)
    if packet:
        publish.with_artifacts = not records_only
        made = box(publish)
        with (
            progress("Downloading the packet"),
            box.request("GET", made.packet) as response,
            packet.open("wb") as file,
        ):
            shutil.copyfileobj(response, file)
        warn(f"Wrote {made.records} records and {made.artifacts} artifacts to {packet}.")


@commands.reports("verify")
def verify(file: PacketFile) -> Report:
    """Check an audit packet. It needs no box and no network."""
    from agentbox.work.model import describe
    from agentbox.work.operations import audit_packet

    with file.open("rb") as opened:
        found = audit_packet.audit(opened)
    name = found.namer()
    states = found.states
    signers = {record.signer: name(record.signer) for record in found.records.values()}
    sections = {
        "Tasks": [describe.summary(state, name) for state in states],
        "Verified": [line for state in states for line in describe.verified(state, name)],
        "Doubts": [line for state in states for line in describe.doubts(state, name)],
        "Ignored": [f"{i}: {why}" for state in states for i, why in state.ignored.items()],
        "Signers, whose keys you must know from elsewhere": [
            f"{k} {n}" for k, n in signers.items()
        ],
    }
    files = (
        f"{len(found.artifacts)} artifacts" if found.trace.body.with_artifacts else "no artifacts"
    )
    verdict = f"The packet holds: {len(found.records)} records and {files}."
    result = {
        "ok": True,
        "trace": found.trace.id,
        "records": len(found.records),
        "artifacts": len(found.artifacts),
        "tasks": found.trace.body.tasks,
        "signers": signers,
    }
    return Report(result, paragraphs(verdict, *_sections(sections)))


@trust.calls("show", api.GetTrust, WORKER, "--domain", SPACE)
def show(found: api.Trust) -> str:
    return (
        f"{found.score:.2f} in {found.domain}. Tasks verified: {found.verified}; "
        f"failed: {found.failed}. Labels: {len(found.labels)}."
    )


@trust.reports("import")
def import_packet(file: PacketFile) -> Report:
    """Check a packet, and keep its records as evidence."""
    from agentbox.work.model import records
    from agentbox.work.operations import audit_packet

    with file.open("rb") as opened:
        found = audit_packet.audit(opened)
    box = client()
    total = api.Presented(0, 0)
    events = (record.event for record in records.in_order(found.records.values()))
    while batch := list(islice(events, RECORDS_AT_ONCE)):
        kept = box(api.PresentRecords(batch))
        total = api.Presented(total.new + kept.new, total.known + kept.known)
    attestors = sorted({stamp.signer for state in found.states for stamp in state.stamps})
    cure = "A space counts the attestors that it names: `agentbox space set NAME --attestor KEY`."
    lines = [f"{key} {found.namer()(key)}" for key in attestors]
    text = paragraphs(f"Kept {total.new} new records.", *_sections({"Attestors": lines}), cure)
    return Report({"new": total.new, "known": total.known, "attestors": attestors}, text)


trust.calls("label", api.LabelWorker, WORKER, "domain", FOR, SPACE, says=step_line)
trust.calls("retract", api.Retract, "record:id --reason", says=step_line)


def _traced(
    box: Client, name: str, limit: int, of_space: bool
) -> tuple[api.Trace, api.PublishTrace]:
    """The trace of the task, agent or space with this name, and the request that publishes it."""
    if not of_space:
        with suppress(NotFound):
            return box(api.TraceTask(name)), api.PublishTrace(task=name)
        with suppress(NotFound, Invalid):
            return box(api.TraceAgent(name, limit)), api.PublishTrace(agent=name, limit=limit)
    with suppress(NotFound):
        return box(api.TraceSpace(name, limit)), api.PublishTrace(space=name, limit=limit)
    raise NotFound(f"No task, agent or space is named {name!r:.80}. See `agentbox task list`.")


def _by_task(steps: list[Step]) -> str:
    tasks: dict[str | None, list[Step]] = {}
    for step in steps:
        tasks.setdefault(step.task, []).append(step)
    return "\n\n".join(map(steps_table, tasks.values()))


def _sections(sections: dict[str, list[str]]) -> list[str]:
    return ["\n  ".join([f"{title}:", *lines]) for title, lines in sections.items() if lines]
