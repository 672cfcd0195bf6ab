"""The `pod` commands that search a container, and say or change who has access."""

import time

from agentbox.api import pod_browser as api
from agentbox.api.console import Holder, ListHolders
from agentbox.cli.shared.group import Group, Report
from agentbox.cli.shared.names import named_key
from agentbox.cli.shared.parameters import REQUIRED, Parameter
from agentbox.cli.shared.terminal import table
from agentbox.times import seconds, utc

sharing = Group()

_REACH = {"all": "", "itself": "not what is in it", "inside": "only what is in it"}


def _path(typed: str) -> str:
    return typed.strip()


def _modes(typed: str) -> list[str]:
    return typed.replace(",", " ").split()


def _owner(typed: str | None) -> str | None:
    return named_key(typed) if typed else None


def _end_after(duration: str | None) -> int | None:
    return None if duration is None else int(time.time()) + 1 + seconds(duration)


PATH = Parameter("path", parse=_path, default=REQUIRED, help="In the pod, such as /notes/.")
OWNER = Parameter("--owner", parse=_owner, metavar="AGENT", help="Use this agent's pod.")
ANY_OWNER = Parameter(
    "--owner", parse=_owner, metavar="NAME", help="Use this agent's or peer's pod."
)
MODES = Parameter("--modes", parse=_modes, default="read", help="Any of read, write and append.")
UNTIL = Parameter("--for:expires_at", parse=_end_after, help="Such as 12h or 30d.")


@sharing.calls("find", api.SearchContainer, PATH, "query --limit --after", ANY_OWNER)
def find(page: api.MemberPage) -> Report:
    """List the members of a container whose names or notes hold some words."""
    rows = (
        (m.path, str(m.size), utc(m.modified) if m.modified else "", m.excerpt)
        for m in page.members
    )
    listed = table(rows, ["PATH", "BYTES", "MODIFIED", "EXCERPT"])
    shown = f"These are {len(page.members):,} of {page.total:,}."
    more = [f"{shown} Add --after {page.next} for more."] if page.next else []
    nothing = "No name or note there has all of those words. Subfolders are not searched."
    return Report(page.members, listed or nothing, more)


@sharing.calls("who", ListHolders, PATH, OWNER)
def who(holders: list[Holder]) -> str:
    """Show who may do what at a path."""
    rows = ((h.name, ",".join(h.modes).lower(), h.by, _remarks(h)) for h in holders)
    return table(rows, ["WHO", "MAY", "BY", "DETAILS"])


@sharing.calls("share", api.Share, PATH, "who", MODES, UNTIL, OWNER)
def share(_: None, asked: api.Share) -> Report:
    """Share a path with an agent, a peer, a key, a WebID or `anyone`."""
    return Report(asked, f"Shared {asked.path} with {asked.who}.")


@sharing.calls("unshare", api.EndShare, PATH, "who", OWNER)
def unshare(_: None, asked: api.EndShare) -> Report:
    """End a share, at the path where it was given."""
    return Report(asked, f"{asked.who} has no share of {asked.path} now.")


def _remarks(holder: Holder) -> str:
    others = f" and {holder.places - 1:,} more" if holder.places > 1 else ""
    remarks = [
        f"only {holder.source}{others}" if holder.reach == "parts" else f"given at {holder.source}",
        _REACH.get(holder.reach),
        holder.until and f"until {utc(holder.until)}",
        holder.kind == "group" and f"members: {', '.join(holder.members) or 'none'}",
        holder.suspended,
    ]
    return "; ".join(remark for remark in remarks if isinstance(remark, str) and remark)
