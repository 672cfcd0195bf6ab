"""Reading, moving and moderating the relay's events."""

import io
import json
import sys
from collections.abc import Iterator
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from agentbox.api import relay as api
from agentbox.cli.terminal import AsJson, plain, progress, report, table
from agentbox.client import Client
from agentbox.errors import Invalid
from agentbox.times import utc

commands = typer.Typer()
relay = typer.Typer(no_args_is_help=True)
commands.add_typer(relay, name="relay", help="Read, move and moderate the relay's events.")

FilterOption = Annotated[str, typer.Option("--filter", help="A NIP-01 filter, as JSON.")]
_BATCH_CHARACTERS = 1024 * 1024
_COMPRESSED = {b"\x1f\x8b": "gzip", b"\x28\xb5": "zstd", b"\xfd7": "xz", b"PK": "zip"}


class Direction(StrEnum):
    down = "down"
    up = "up"
    both = "both"


@relay.command()
def query(
    filter: Annotated[str, typer.Argument(help='Such as {"kinds":[1],"limit":5}.')] = "{}",
    as_json: AsJson = False,
) -> None:
    """Print the events that the operator may read, newest first, one on each line."""
    pages = _pages(api.QueryEvents(_parse_filter(filter)))
    if as_json:
        events = [msgspec.Raw(line) for page in pages for line in page.split("\n") if line]
        report(events, "", as_json=True)
    else:
        for page in pages:
            sys.stdout.buffer.write(plain(page).encode())


@relay.command()
def export(
    file: Annotated[Path, typer.Argument(help="- is standard output.")] = Path("-"),
    filter: FilterOption = "{}",
) -> None:
    """Write every event, the private ones too, as JSON Lines in order of arrival."""
    pages, count = _pages(api.ExportEvents(_parse_filter(filter))), 0
    first = next(pages)  # So that a failure leaves an earlier export as it was.
    to_stdout = str(file) == "-"
    if not to_stdout:
        file.touch(0o600)
    with sys.stdout.buffer if to_stdout else file.open("wb") as output:
        for page in chain([first], pages):
            output.write((plain(page) if output.isatty() else page).encode())
            progress(f"{(count := count + page.count(chr(10))):,} events")
    progress("")
    print(f"Exported {count:,} events.", file=sys.stderr)


@relay.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="- is standard input.")] = Path("-"),
    as_json: AsJson = False,
) -> None:
    """Verify and store events from JSON Lines, as strfry and nak write them."""
    tally = api.Tally()
    with Client.local() as client, _open_text(file) as source:
        for first_line, lines in _batches(source):
            tally.add(client(api.ImportEvents(lines, first_line)))
            progress(_summary(tally).partition("\n")[0])
    progress("")
    report(tally, _summary(tally), as_json=as_json)


@relay.command()
def sync(
    url: Annotated[str, typer.Argument(help="The other relay, as ws:// or wss://.")],
    filter: FilterOption = "{}",
    direction: Annotated[Direction, typer.Option(help="up sends ours there.")] = Direction.down,
    as_json: AsJson = False,
) -> None:
    """Fetch what another relay has and this one lacks (NIP-77), or send it ours."""
    synced = Client.local()(api.SyncRelay(url, _parse_filter(filter), direction.value))
    text = f"Here: {_summary(synced.down)}\nThere: {_summary(synced.up)}"
    report(synced, text, as_json=as_json)


@relay.command()
def refusals(as_json: AsJson = False) -> None:
    """List the keys that the relay turned away lately, and why."""
    found = Client.local()(api.ListRefusals())
    rows = (
        (utc(r.at), r.key, f"{r.times}x", "read" if r.kind is None else f"kind {r.kind}", r.reason)
        for r in found
    )
    report(found, table(rows) or "Nobody was refused since the box started.", as_json=as_json)


@relay.command()
def manage(
    method: Annotated[str, typer.Argument(help="Such as banpubkey.")] = "supportedmethods",
    params: Annotated[list[str] | None, typer.Argument()] = None,
    as_json: AsJson = False,
) -> None:
    """Call a NIP-86 method, such as `banpubkey KEY REASON`. With none, list them."""
    result = Client.local()(api.ManageRelay(method.strip().lower(), params or []))
    report(result, "Done.", as_json=as_json or result is not True)


def _parse_filter(text: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text.strip().lstrip("\ufeff"), type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise Invalid(
            f"The filter is not a JSON object: {error}. Write it as '{{\"kinds\":[1]}}'."
        ) from None


def _pages(operation: api.QueryEvents | api.ExportEvents) -> Iterator[str]:
    with Client.local() as client:
        while True:
            yield (page := client(operation)).lines
            if page.next is None:
                return
            operation.after = page.next


def _open_text(file: Path) -> io.TextIOWrapper:
    """In the encoding that it has: a Windows shell writes UTF-16."""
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
    """Whole lines, and the number of the first. An endless line is cut short, to be rejected."""
    number = 1
    while text := source.read(_BATCH_CHARACTERS):
        if not text.endswith("\n"):
            text += (rest := source.readline(_BATCH_CHARACTERS))
            while rest and not rest.endswith("\n"):
                rest = source.readline(_BATCH_CHARACTERS)
        yield number, (text := text.removesuffix("\n"))
        number += text.count("\n") + 1


def _summary(tally: api.Tally) -> str:
    rejected = sum(reason.count for reason in tally.rejected.values())
    reasons = table(
        (f"  {found.count:,}", reason, f"(first: {found.first})")
        for reason, found in tally.rejected.items()
    )
    totals = f"{tally.stored:,} stored, {tally.duplicates:,} already there, {rejected:,} rejected."
    return f"{totals}\n{reasons}".rstrip()
