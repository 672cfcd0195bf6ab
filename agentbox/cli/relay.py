"""Reading, moving and moderating the relay's events."""

import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from agentbox.api import relay as api
from agentbox.cli.shared.group import Group, Report, call
from agentbox.cli.shared.parameters import Parameter
from agentbox.cli.shared.progress import progress
from agentbox.cli.shared.terminal import (
    AsJson,
    json_object,
    json_text,
    normalized,
    plain,
    say,
    table,
)
from agentbox.client import Client
from agentbox.errors import Invalid
from agentbox.times import utc

commands = Group()
relay = commands.group("relay", "Read, move and moderate the relay's events.")

_FORMS = "JSON or JSON Lines, packed or not, a folder of those, or nostr-rs-relay's database"


def _parse_filter(text: str) -> dict[str, Any]:
    problem = """The filter is not a JSON object: {error}. Write it as '{"kinds":[1]}'."""
    return json_object(text.strip().lstrip("\ufeff"), problem)


FILTER = Parameter("--filter", parse=_parse_filter, default="{}", help="A NIP-01 filter, as JSON.")


@relay.command()
def query(
    filter: Annotated[str, typer.Argument(help='Such as {"kinds":[1],"limit":5}.')] = "{}",
    as_json: AsJson = False,
) -> None:
    """Print the events that the operator may read, newest first, one on each line."""
    pages = _pages(api.QueryEvents(_parse_filter(filter)))
    if as_json:
        events = [msgspec.Raw(line) for page in pages for line in page.split("\n") if line]
        say(json_text(events))
    else:
        for page in pages:
            sys.stdout.buffer.write(plain(page).encode())


@relay.command()
def export(
    file: Annotated[Path, typer.Argument(help="- is standard output.")] = Path("-"),
    filter: Annotated[str, typer.Option(**FILTER.settings)] = "{}",
) -> None:
    """Write every event, the private ones too, as JSON Lines in order of arrival."""
    pages = _pages(api.ExportEvents(_parse_filter(filter)))
    # Fetch a page before opening the file, so that a failure does not empty an earlier export.
    first = next(pages)
    to_stdout = str(file) == "-"
    if not to_stdout:
        file.touch(0o600)
    with (
        sys.stdout.buffer if to_stdout else file.open("wb") as output,
        progress("Exporting", unit="events", prints=to_stdout) as meter,
    ):
        for page in chain([first], pages):
            output.write((plain(page) if output.isatty() else page).encode())
            meter.add(page.count("\n"))
    print(f"Exported {meter.done:,} events.", file=sys.stderr)


@relay.reports("import")
def import_(
    file: Annotated[Path, typer.Argument(help="- is standard input.")] = Path("-"),
) -> Report:
    """Verify and store events, as strfry, nak, nostr-rs-relay and clients' backups have them."""
    from agentbox.cli import dumps

    tally = api.Tally()
    with Client.local() as client, progress("Importing") as meter:
        try:
            for batch in dumps.batches(file):
                counted = client(api.ImportEvents(batch.lines, batch.first))
                for rejected in counted.rejected.values():
                    rejected.first = batch.unit + rejected.first.removeprefix("line")
                tally.add(counted)
                meter.doing = "Importing: " + _summary(tally).partition("\n")[0]
        except Invalid as error:
            raise Invalid(f"{error} Until then: {_summary(tally)}") from None
    if tally.stored or tally.duplicates:
        return Report(tally, _summary(tally))
    hint = f"An import takes signed events in {_FORMS}."
    return Report(tally, _summary(tally), [hint], failed=bool(tally.rejected))


@relay.calls("sync", api.SyncRelay, "url", FILTER, "--direction", doing="Syncing")
def sync(synced: api.Synced) -> str:
    """Fetch what another relay has and this one lacks (NIP-77), or send it ours."""
    return f"Here: {_summary(synced.down)}\nThere: {_summary(synced.up)}"


@relay.calls("refusals", api.ListRefusals)
def refusals(found: list[api.Refusal]) -> str:
    rows = (
        (utc(r.at), r.key, f"{r.times}x", "read" if r.kind is None else f"kind {r.kind}", r.reason)
        for r in found
    )
    text = table(rows, ["LAST", "KEY", "TIMES", "TRIED", "REASON"])
    return text or "Nobody was refused since the box started."


@relay.reports("manage")
def manage(
    method: Annotated[str, typer.Argument(help="Such as banpubkey.")] = "supportedmethods",
    params: Annotated[list[str] | None, typer.Argument()] = None,
) -> Report:
    """Call a NIP-86 method, such as `banpubkey KEY REASON`. With none, list them."""
    result = call(api.ManageRelay(normalized(method), params or []))
    return Report(result, "Done." if result is True else json_text(result))


def _pages(operation: api.QueryEvents | api.ExportEvents) -> Iterator[str]:
    with Client.local() as client:
        while True:
            page = client(operation)
            yield page.lines
            if page.next is None:
                return
            operation.after = page.next


def _summary(tally: api.Tally) -> str:
    rejected = sum(reason.count for reason in tally.rejected.values())
    reasons = table(
        (f"  {found.count:,}", reason, f"(first: {found.first})")
        for reason, found in tally.rejected.items()
    )
    totals = f"{tally.stored:,} stored, {tally.duplicates:,} already there, {rejected:,} rejected."
    return f"{totals}\n{reasons}".rstrip()
