"""Solid apps and scripts that log in with the operator's WebID."""

from typing import Annotated

import typer

from agentbox.api import apps as api
from agentbox.cli.shared.group import Group, Report, call
from agentbox.cli.shared.parameters import Parameter
from agentbox.cli.shared.terminal import lasting_seconds, table
from agentbox.errors import Invalid
from agentbox.times import utc

commands = Group()
app = commands.group("app", "Let Solid apps and scripts log in as you, and end them.")

Read = Annotated[list[str] | None, typer.Option(metavar="PATH", help="It may read here.")]
Write = Annotated[list[str] | None, typer.Option(metavar="PATH", help="It may also change it.")]
Control = Annotated[
    list[str] | None, typer.Option(metavar="PATH", help="It may also change the ACLs.")
]
NewFolders = Annotated[
    bool, typer.Option("--new-folders", help="It may make folders of its own, and use them.")
]
Code = Annotated[str, typer.Argument(help="The code that the browser shows.")]
_APP_HELP = "Its name, origin or id, from `agentbox app list`."


@app.calls("webid", api.GetWebId)
def webid(identity: api.WebId) -> str:
    return table([("Identity provider", identity.issuer), ("WebID", identity.webid)])


@app.calls("list", api.ListApps, "--query --after --limit")
def list_apps(page: api.AppPage) -> Report:
    rows = [(one.id[:12], one.name, one.origin, _in_words(one)) for one in page.apps]
    none = "No apps yet. `agentbox app webid` gives the address to log in with."
    text = table(rows, ["ID", "NAME", "ORIGIN", "ACCESS"]) or none
    cut = [f"There are {page.total}. For the next: --after {page.next!r}"] if page.next else []
    return Report(page.apps, text, cut)


@app.reports("allow")
def allow(
    code: Code,
    read: Read = None,
    write: Write = None,
    control: Control = None,
    new_folders: NewFolders = False,
) -> Report:
    """Let an app that waits log in. With no option, it gets what its request proposes."""
    login = call(api.DecideLogin(code, True, _reach(read, write, control, new_folders)))
    given = f": {_in_words(login.known)}" if login.known else ""
    return Report(login, f"{login.origin} is logged in{given}.")


@app.reports("add")
def add(
    name: Annotated[str, typer.Argument(help="What you will know the script by.")],
    read: Read = None,
    write: Write = None,
    control: Control = None,
    new_folders: NewFolders = False,
    duration: Annotated[str | None, typer.Option("--for", help="Such as 12h or 30d.")] = None,
) -> Report:
    """Print client credentials for a script. The secret is shown only once."""
    reach = _reach(read, write, control, new_folders) or api.Reach()
    made = call(api.AddScript(name, reach, lasting_seconds(duration)))
    lines = [
        f"SOLID_OIDC_ISSUER={made.issuer}",
        f"SOLID_CLIENT_ID={made.client_id}",
        f"SOLID_CLIENT_SECRET={made.client_secret}",
    ]
    note = (
        f"In your pod: {_in_words(made.app)}. "
        "On other people's servers it may do whatever they allow your WebID."
    )
    return Report(made, "\n".join(lines), [note])


@app.reports("set")
def change(
    name: Annotated[str, typer.Argument(metavar="APP", help=_APP_HELP)],
    read: Read = None,
    write: Write = None,
    control: Control = None,
    new_folders: NewFolders = False,
) -> Report:
    """Replace what an app may do in your pod."""
    if (reach := _reach(read, write, control, new_folders)) is None:
        raise Invalid(
            "Give --read, --write, --control or --new-folders, or use `agentbox app end`."
        )
    changed = call(api.ChangeApp(name, reach))
    return Report(changed, f"{changed.name}: {_in_words(changed)}.")


@app.calls("end", api.EndApp, Parameter("app", help=_APP_HELP))
def end(ended: api.App) -> str:
    return f"{ended.name} ({ended.origin}) is ended. What it stored stays in your pod."


def _reach(read: Read, write: Write, control: Control, new_folders: bool) -> api.Reach | None:
    typed: dict[api.Level, list[str] | None] = {"read": read, "write": write, "control": control}
    places = tuple(api.Place(path, level) for level in typed for path in typed[level] or ())
    return api.Reach(places, new_folders) if places or new_folders else None


def _in_words(one: api.App) -> str:
    parts = [f"{place.level} {place.path}" for place in one.reach.places]
    parts += ["new folders"] * one.reach.new_folders
    until = f", until {utc(one.expires_at)}" if one.expires_at else ""
    return (", ".join(parts) or "only what is public") + until
