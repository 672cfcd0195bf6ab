"""Installing, watching and removing the service."""

import os
import time
from typing import Annotated

import typer
from msgspec import Struct

from agentbox.cli.service import systemd
from agentbox.cli.service.unit import Unit
from agentbox.cli.shared.group import Group, Report
from agentbox.cli.shared.progress import progress
from agentbox.cli.shared.terminal import paragraphs, table
from agentbox.errors import Conflict, NotFound, Unavailable
from agentbox.home import Home, write_private

commands = Group()
service = commands.group("service", "Keep the box running in the background, with systemd.")

_START_SECONDS = 60
_UNREACHABLE = (
    "systemd does not answer for your user. After su or sudo, log in as this user instead, and run "
    "`agentbox service install` again. In a container, or wherever systemd does not run, "
    + systemd.ELSEWHERE
)
_LINGER = (
    "warning: The box will stop when you log out, and will not start until you log in. "
    "To keep it running, run `loginctl enable-linger`."
)

Replace = Annotated[
    bool,
    typer.Option("--replace", help="Replace a unit that you wrote, and keep a copy."),
]


class Service(Struct):
    unit: str
    file: str
    state: str = "unknown"
    """In systemd's words, such as active, inactive or failed."""
    enabled: bool = False
    lingering: bool = False
    url: str | None = None


@service.reports("install")
def install(replace: Replace = False) -> Report:
    """Start the box now and at each boot. Run it again if agentbox or your PATH has changed."""
    from agentbox.config.file import load

    systemd.require()
    unit = Unit.of(home := Home.default())
    load(home.config)  # A bad setting is better told here than in the journal.
    wrote = _write(unit, replace=replace)
    warnings = _keys_left_behind(home)
    if not systemd.is_reachable():
        warnings.append(f"warning: The box is NOT started, because {_UNREACHABLE}")
        return Report(Service(unit.name, str(unit.file)), wrote, warnings)
    systemd.systemctl("daemon-reload")
    systemd.systemctl("enable", unit.name)
    if _runs_by_hand(unit):
        then = "The box already runs outside the service. Stop it, and `agentbox service restart`."
    else:
        _restart(unit)
        then = "The box is running. `agentbox open` opens its console."
    found = _look(unit)
    warnings += [] if found.lingering else [_LINGER]
    return Report(found, paragraphs(wrote, _described(found), then), warnings)


@service.reports("status")
def status() -> Report:
    """Show whether the service runs, and where its log is. Exits with 1 if it does not run."""
    found = _look(unit := _installed())
    warnings = [] if found.lingering else [_LINGER]
    if _runs_by_hand(unit):
        warnings.append("warning: The box runs, but outside the service.")
    return Report(found, _described(found), warnings, failed=found.state != "active")


@service.reports("restart")
def restart() -> Report:
    """Start the service, or stop and start it, as after an upgrade."""
    if _runs_by_hand(unit := _installed()):
        raise Conflict("The box runs outside the service. Stop it there first, with Ctrl-C.")
    _restart(unit)
    found = _look(unit)
    return Report(found, f"The box is running at {found.url}.")


@service.reports("uninstall")
def uninstall() -> Report:
    """Stop the service, and remove it. The box's data stays."""
    unit = _written()
    warnings = []
    if is_reachable := systemd.is_reachable():
        systemd.systemctl("disable", "--now", unit.name)
    else:
        (unit.file.parent / "default.target.wants" / unit.name).unlink(missing_ok=True)
        if unit.home.is_serving():
            warnings.append("warning: The box still runs, as systemd does not answer for you.")
    unit.file.unlink()
    if is_reachable:
        systemd.systemctl("daemon-reload")
    text = f"Removed {unit.file}. The box's data stays in {unit.home.path}."
    return Report({"unit": unit.name, "file": str(unit.file)}, text, warnings)


def _write(unit: Unit, *, replace: bool) -> str:
    text = unit.text()
    wrote = f"Wrote {unit.file}."
    if unit.file.exists() and not unit.is_ours:
        if not replace:
            raise Conflict(
                f"There is a {unit.file} that this command did not write. "
                "Add --replace to take its place; a copy is kept."
            )
        copy = unit.file.rename(unit.file.with_suffix(f".{int(time.time())}.old"))
        wrote += f" Yours is now {copy.name}."
    unit.file.parent.mkdir(parents=True, exist_ok=True)
    write_private(unit.file, text)
    unit.file.chmod(0o644)  # systemd warns of a unit that others cannot read.
    return wrote


def _keys_left_behind(home: Home) -> list[str]:
    from agentbox.config.providers import PROVIDERS
    from agentbox.identity.secrets import Secrets

    in_shell = {each.key_name for each in PROVIDERS.values()} & set(os.environ)
    return [
        f"warning: The service does not see your shell's {name}. If an agent uses it, run "
        f"`printenv {name} | agentbox secret set {name}`."
        for name in sorted(in_shell - set(Secrets(home).names()))
    ]


def _written() -> Unit:
    systemd.require()
    if not (unit := Unit.of(Home.default())).is_ours:
        raise NotFound(
            f"No service is installed for {unit.home.path}. `agentbox service install` adds one."
        )
    return unit


def _installed() -> Unit:
    unit = _written()
    if not systemd.is_reachable():
        raise Unavailable(f"{unit.file} is written, but {_UNREACHABLE}")
    return unit


def _runs_by_hand(unit: Unit) -> bool:
    state = systemd.properties(unit.name)
    return unit.home.is_serving() and state["SubState"] != "running"


def _restart(unit: Unit) -> None:
    with progress("Starting the box"):
        systemd.systemctl("restart", unit.name)
        deadline = time.monotonic() + _START_SECONDS
        while not unit.home.is_serving():
            if systemd.properties(unit.name)["SubState"] != "running":
                raise Unavailable(f"The box did not start. `{_log(unit.name)}` says why.")
            if time.monotonic() > deadline:
                raise Unavailable(f"The box is still starting. `{_log(unit.name)}` shows its log.")
            time.sleep(0.1)


def _look(unit: Unit) -> Service:
    state = systemd.properties(unit.name)
    return Service(
        unit.name,
        str(unit.file),
        state=state["ActiveState"],
        enabled=state["UnitFileState"] == "enabled",
        lingering=systemd.lingers(),
        url=unit.home.running_url(),
    )


def _log(unit: str) -> str:
    return f"journalctl --user -e -u {unit}"


def _described(found: Service) -> str:
    starts = "at boot" if found.lingering else "when you log in"
    rows = {
        "state": found.state,
        "starts": starts if found.enabled else "only by hand",
        "address": found.url,
        "log": _log(found.unit),
    }
    return table((label, value) for label, value in rows.items() if value)
