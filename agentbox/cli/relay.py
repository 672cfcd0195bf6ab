"""Reading, moving and moderating the relay's events."""

import io
import json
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
from agentbox.cli.shared.terminal import (
    AsJson,
    json_object,
    json_text,
    normalized,
    plain,
    progress,
    say,
    table,
)
from agentbox.client import Client
from agentbox.errors import Invalid
from agentbox.times import utc

commands = Group()
relay = commands.group("relay", "Read, move and moderate the relay's events.")

_BATCH_CHARACTERS = 1024 * 1024
_COMPRESSED = {b"\x1f\x8b": "gzip", b"\x28\xb5": "zstd", b"\xfd7": "xz", b"PK": "zip"}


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
    count = 0
    to_stdout = str(file) == "-"
    if not to_stdout:
        file.touch(0o600)
    with sys.stdout.buffer if to_stdout else file.open("wb") as output:
        for page in chain([first], pages):
            output.write((plain(page) if output.isatty() else page).encode())
            count += page.count("\n")
            progress(f"{count:,} events")
    progress("")
    print(f"Exported {count:,} events.", file=sys.stderr)


@relay.reports("import")
def import_(
    file: Annotated[Path, typer.Argument(help="- is standard input.")] = Path("-"),
) -> Report:
    """Verify and store events from JSON Lines, as strfry and nak write them."""
    tally = api.Tally()
    with Client.local() as client, _open_text(file) as source:
        for first_line, lines in _batches(source):
            tally.add(client(api.ImportEvents(lines, first_line)))
            progress(_summary(tally).partition("\n")[0])
    progress("")
    return Report(tally, _summary(tally))


@relay.calls("sync", api.SyncRelay, "url", FILTER, "--direction")
def sync(synced: api.Synced) -> str:
    """Fetch what another relay has and this one lacks (NIP-77), or send it ours."""
    return f"Here: {_summary(synced.down)}\nThere: {_summary(synced.up)}"


@relay.calls("refusals", api.ListRefusals)
def refusals(found: list[api.Refusal]) -> str:
    rows = (
        (utc(r.at), r.key, f"{r.times}x", "read" if r.kind is None else f"kind {r.kind}", r.reason)
        for r in found
    )
    return table(rows) or "Nobody was refused since the box started."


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


def _open_text(file: Path) -> io.TextIOWrapper:
    """Open a file in its own encoding, since a Windows shell writes UTF-16."""
    source = io.BufferedReader(io.FileIO(0 if str(file) == "-" else file))
    start = source.peek(4)[:4]
    if packing := _COMPRESSED.get(start[:2]):
        raise Invalid(
            f"The input is packed with {packing}. Unpack it into `agentbox relay import`."
        )
    if start.removeprefix(b"\xef\xbb\xbf")[:2] in (b"[", b"[{", b"[\n", b"[\r", b"[ "):
        raise Invalid(
            "The input is one JSON array, and an import has one event on each line. "
            "Convert it: jq -c '.[]' FILE | agentbox relay import"
        )
    return io.TextIOWrapper(source, json.detect_encoding(start), errors="replace")


def _batches(source: io.TextIOWrapper) -> Iterator[tuple[int, str]]:
    """Batches of whole lines, each with its first line's number. An overlong line is cut short."""
    number = 1
    while text := source.read(_BATCH_CHARACTERS):
        if not text.endswith("\n"):
            rest = source.readline(_BATCH_CHARACTERS)
            text += rest
            while rest and not rest.endswith("\n"):
                rest = source.readline(_BATCH_CHARACTERS)
        text = text.removesuffix("\n")
        yield number, text
        number += text.count("\n") + 1


def _summary(tally: api.Tally) -> str:
    rejected = sum(reason.count for reason in tally.rejected.values())
    reasons = table(
        (f"  {found.count:,}", reason, f"(first: {found.first})")
        for reason, found in tally.rejected.items()
    )
    totals = f"{tally.stored:,} stored, {tally.duplicates:,} already there, {rejected:,} rejected."
    return f"{totals}\n{reasons}".rstrip()
