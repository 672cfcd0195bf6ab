"""Backing a home up, and bringing it back."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import asdict

from agentbox.api.system import Resume, Resumed
from agentbox.backup.contents import Gaps
from agentbox.cli.access import grants_table
from agentbox.cli.shared.group import Group, Report
from agentbox.cli.shared.progress import progress
from agentbox.cli.shared.terminal import new_password, paragraphs, read_password
from agentbox.errors import AgentboxError, NotFound
from agentbox.home import Home
from agentbox.identity.did import did

commands = Group()
MAX_GAPS_SHOWN = 50

ON_HOLD = """\
The backup does not know what happened after it was made. So spending, mail and federation
are on hold, and the approvals that were waiting have expired."""
NEXT_STEPS = """\
1. Make sure that the old box is not running.
2. If the host name is new: agentbox config set server.public_urls https://…
3. Run `agentbox up`, and revoke any grant that you have revoked since.
4. Run `agentbox resume`."""

Encrypt = Annotated[bool, typer.Option("--encrypt", help="Under a password from stdin.")]


@commands.reports("backup")
def backup(file: Path, encrypt: Encrypt = False) -> Report:
    """Copy the whole home, keys included, into one owner-only file. The box may be running."""
    from agentbox.backup.saving import save

    if not file.parent.is_dir():
        raise NotFound(f"There is no folder {file.parent}. Make it first.")
    _clear_up_when_stopped()
    password = new_password() if encrypt else None
    with progress("Backing up") as meter:
        gaps = save(Home.default(), file, password, meter.reach)
    size = file.stat().st_size
    text = f"Wrote {file}, {size / 1e6:.1f} MB."
    if not encrypt:
        text += " It holds your keys, unencrypted."
    warnings = _warnings(gaps)
    if gaps.damaged:
        warnings.append(f"error: The home is damaged, as listed above. {file} holds the rest.")
    made = {"file": str(file), "bytes": size, "encrypted": encrypt, **asdict(gaps)}
    return Report(made, text, warnings, failed=bool(gaps.damaged))


@commands.reports("restore")
def restore(file: Path) -> Report:
    """Fill an empty home from a backup. An encrypted one reads its password from stdin."""
    from agentbox.api.access import ListGrants
    from agentbox.backup.restoring import restore
    from agentbox.cli.lifecycle import foreground
    from agentbox.identity.keystore import KeyStore

    _clear_up_when_stopped()
    home = Home.default()
    with progress("Restoring") as meter:

        def ask_password() -> str:
            with meter.hidden():
                return read_password()

        gaps = restore(file, home, ask_password, meter.reach)
    restored = f"Restored into {home.path}."
    try:
        grants = foreground.prepare(home, ListGrants())
    except AgentboxError as error:
        problem = f"error: The home is restored, but the box cannot start yet. {error}"
        text = paragraphs(restored, ON_HOLD, NEXT_STEPS)
        return Report(gaps, text, [*_warnings(gaps), problem], failed=True)
    in_force = f"These grants were in force then:\n\n{grants_table(grants)}"
    result = {"operator": did(KeyStore(home).operator.pubkey), "grants": grants, **asdict(gaps)}
    return Report(result, paragraphs(restored, ON_HOLD, in_force, NEXT_STEPS), _warnings(gaps))


@commands.calls("resume", Resume)
def resume(resumed: Resumed) -> str:
    """After a restore, let the box spend, send and federate again."""
    return "The box has resumed." if resumed.was_held else "The box was not on hold."


@commands.reports("repair")
def repair() -> Report:
    """Accept the database as it now is: an older copy, none, or one that another program wrote."""
    from agentbox.storage.checks import adopt

    home = Home.default()
    with home.held():
        if home.is_new():
            raise NotFound(f"There is no box in {home.path}. Check AGENTBOX_HOME.")
        old_log = adopt(home)
    text = "The database is accepted. As after a restore, the box holds until `agentbox resume`."
    warnings = [f"warning: The lost database's log is now {old_log}."] if old_log else []
    return Report({"on_hold": True}, text, warnings)


def _clear_up_when_stopped() -> None:
    """By default these signals end the process without leaving its `with` blocks."""
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) is signal.SIG_DFL:  # Not under nohup.
            signal.signal(stop, lambda number, _: sys.exit(128 + number))


def _warnings(gaps: Gaps) -> list[str]:
    lines = [*gaps.left_out[:MAX_GAPS_SHOWN], *gaps.damaged]
    if (more := len(gaps.left_out) - MAX_GAPS_SHOWN) > 0:
        lines.append(f"{more} more are left out; --json lists them all.")
    return [f"warning: {line}" for line in lines]
