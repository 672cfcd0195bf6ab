"""Backing a home up, and bringing it back."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import asdict

from agentbox.api.system import Resume
from agentbox.backup.contents import Gaps
from agentbox.cli.access import grants_table
from agentbox.cli.shared.terminal import AsJson, new_password, progress, read_password, report, warn
from agentbox.client import Client
from agentbox.errors import Damaged, NotFound
from agentbox.home import Home
from agentbox.identity.did import did

commands = typer.Typer()
MAX_GAPS_SHOWN = 50

ON_HOLD = """\
The backup does not know what happened after it was made. So spending, the outbox and federation
are on hold, and the approvals that were waiting have expired. These grants were in force then:

{grants}

1. Make sure that the old box is not running.
2. If the host name is new: agentbox config set server.public_urls https://…
3. Run `agentbox up`, and revoke any grant that you have revoked since.
4. Run `agentbox resume`."""


@commands.command()
def backup(
    file: Path,
    encrypt: Annotated[
        bool, typer.Option("--encrypt", help="Under a password from stdin.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Copy the whole home, keys included, into one owner-only file. The box may be running."""
    from agentbox.backup.saving import save

    if not file.parent.is_dir():
        raise NotFound(f"There is no folder {file.parent}. Make it first.")
    _clear_up_when_stopped()
    gaps = save(Home.default(), file, new_password() if encrypt else None, _megabytes)
    progress("")
    size, warning = file.stat().st_size, "" if encrypt else " It holds your keys, unencrypted."
    made = {"file": str(file), "bytes": size, "encrypted": encrypt, **asdict(gaps)}
    report(made, f"Wrote {file}, {size / 1e6:.1f} MB.{warning}", as_json=as_json)
    _warn_of(gaps)
    if gaps.damaged:
        raise Damaged(f"The home is damaged, as listed above. {file} holds the rest.")


@commands.command()
def restore(file: Path, as_json: AsJson = False) -> None:
    """Fill an empty home from a backup. An encrypted one reads its password from stdin."""
    from agentbox.api.access import ListGrants
    from agentbox.backup.restoring import restore
    from agentbox.cli.lifecycle import foreground
    from agentbox.identity.keystore import KeyStore

    _clear_up_when_stopped()
    gaps = restore(file, home := Home.default(), read_password, _megabytes)
    progress("")
    _warn_of(gaps)
    grants = foreground.prepare(home, ListGrants())
    text = f"Restored into {home.path}.\n\n{ON_HOLD.format(grants=grants_table(grants))}"
    report(
        {"operator": did(KeyStore(home).operator.pubkey), "grants": grants, **asdict(gaps)},
        text,
        as_json=as_json,
    )


@commands.command()
def resume(as_json: AsJson = False) -> None:
    """After a restore, let the box spend, send and federate again."""
    was_held = Client.local()(Resume()).was_held
    text = "The box has resumed." if was_held else "The box was not on hold."
    report({"was_held": was_held}, text, as_json=as_json)


@commands.command()
def repair(as_json: AsJson = False) -> None:
    """Accept the database as it now is: an older copy, none, or one that another program wrote."""
    from agentbox.storage.checks import adopt

    with (home := Home.default()).held():
        if home.is_new():
            raise NotFound(f"There is no box in {home.path}. Check AGENTBOX_HOME.")
        adopt(home)
    text = "The database is accepted. As after a restore, the box holds until `agentbox resume`."
    report({"on_hold": True}, text, as_json=as_json)


def _clear_up_when_stopped() -> None:
    """By default these signals end the process without leaving its `with` blocks."""
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) is signal.SIG_DFL:  # Not under nohup.
            signal.signal(stop, lambda number, _: sys.exit(128 + number))


def _warn_of(gaps: Gaps) -> None:
    for gap in [*gaps.left_out[:MAX_GAPS_SHOWN], *gaps.damaged]:
        warn(f"warning: {gap}")
    if (more := len(gaps.left_out) - MAX_GAPS_SHOWN) > 0:
        warn(f"warning: {more} more are left out; --json lists them all.")


def _megabytes(done: int) -> None:
    progress(f"{done // 10**6:,} MB")
