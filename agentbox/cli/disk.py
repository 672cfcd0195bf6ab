"""What takes the space, and freeing it."""

import sys
from typing import Annotated

import typer
from msgspec.structs import replace

from agentbox.api import disk as api
from agentbox.api.files import size_in_words
from agentbox.cli.shared.group import Group, Report, call
from agentbox.cli.shared.terminal import lasting_seconds, paragraphs, table, warn
from agentbox.errors import Invalid

commands = Group()
_HEADINGS = {
    "stored": "WHAT YOU STORED",
    "evidence": "EVIDENCE",
    "working": "WORKING STATE",
}
_WORTH_A_LINE_BYTES = 50_000


@commands.calls("disk", api.GetDiskUse)
def disk(use: api.DiskUse) -> str:
    shown = [kind for kind in use.kinds if kind.bytes >= _WORTH_A_LINE_BYTES]
    rows = []
    for worth, heading in _HEADINGS.items():
        if kinds := [kind for kind in shown if kind.worth == worth]:
            rows.append((heading, "", ""))
            for kind in kinds:
                rows.append((f"  {kind.name}", size_in_words(kind.bytes).rjust(10), kind.holds))
                rows.append(("", "", kind.how_to_free))
    rest = size_in_words(use.bytes - sum(kind.bytes for kind in shown))
    return paragraphs(
        f"{use.home} takes {size_in_words(use.bytes)}. "
        f"Its disk has {size_in_words(use.free_bytes)} free.",
        table(rows),
        f"The {len(use.kinds) - len(shown)} smaller kinds take {rest}; --json lists them too.",
    )


@commands.reports("prune")
def prune(
    kinds: Annotated[
        list[str] | None, typer.Argument(help="Also prune these kinds, as `disk` names them.")
    ] = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Only what is older, such as 180d.")
    ] = None,
    stored: Annotated[
        bool, typer.Option("--stored", help="Also old conversations, chat files and relay events.")
    ] = False,
    evidence: Annotated[
        bool, typer.Option("--evidence", help="Also ended tasks' files, and old activity.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> Report:
    """Remove the working state that has expired, and give the space back to the file system."""
    order = api.Prune(dry_run, tuple(kinds or ()), stored, evidence, lasting_seconds(older_than))
    if order.older_than and not (dry_run or yes):
        plan = call(replace(order, dry_run=True))
        if any(kind.items or kind.error for kind in plan.kinds):
            _ask(plan)
        else:
            order = api.Prune()  # So that nothing goes unasked, if it has come of age since.
    pruned = call(replace(order, confirm=True))
    errors = [f"error: {kind.name}: {kind.error}" for kind in pruned.kinds if kind.error]
    is_idle = not any(kind.items or kind.error for kind in pruned.kinds)
    nothing = f"None of that is older than {older_than}." if older_than else "Nothing has expired."
    text = paragraphs(nothing if is_idle else "", _in_words(pruned))
    return Report(pruned, text, errors, failed=bool(errors))


def _ask(plan: api.Pruned) -> None:
    warn(_in_words(plan))
    if not sys.stdin.isatty():
        raise Invalid("Nothing was removed. This cannot be undone, so add --yes if you mean it.")
    typer.confirm("This cannot be undone. Go on?", abort=True, err=True)


def _in_words(pruned: api.Pruned) -> str:
    rows = [
        (kind.name, f"{kind.items:,}" if kind.items else "", size_in_words(kind.bytes))
        for kind in pruned.kinds
    ]
    total = size_in_words(pruned.bytes)
    outcome = f"That would free about {total}." if pruned.dry_run else f"Freed {total}."
    return paragraphs(table([("KIND", "ITEMS", "SIZE"), *rows]) if rows else "", outcome)
