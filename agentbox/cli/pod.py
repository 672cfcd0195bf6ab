"""The operator's pod, and who else may use it."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.client import HTTPResponse
from pathlib import Path
from typing import Annotated, Any

import typer

from agentbox.api import pod as api
from agentbox.api.system import GetStatus
from agentbox.cli.shared.group import Group, Report
from agentbox.cli.shared.names import named_key
from agentbox.cli.shared.parameters import REQUIRED, Parameter
from agentbox.cli.shared.terminal import STDIN, InputFile, plain, table
from agentbox.client import Client
from agentbox.errors import Invalid, NotFound, Unavailable
from agentbox.home import TOKEN_VARIABLE, URL_VARIABLE, Home
from agentbox.identity.did import pubkey_of
from agentbox.identity.keystore import KeyStore
from agentbox.identity.mandate import Mandate, scope
from agentbox.nostr.nip19 import npub
from agentbox.pod import media, paths
from agentbox.times import seconds, utc

commands = Group()
pod = commands.group("pod", "Read and write the operator's pod, and share it.")

PATH: dict[str, Any] = {"metavar": "PATH", "help": "In the pod, such as /notes/a.txt."}
PodPath = Annotated[str, typer.Argument(**PATH)]
Folder = Annotated[Path, typer.Argument(metavar="DIR")]
Owner = Annotated[str | None, typer.Option(metavar="AGENT", help="Use this agent's pod.")]


def _path(typed: str) -> str:
    return paths.canonical(typed.strip())


def _owner(typed: str | None) -> str | None:
    return named_key(typed) if typed else None


def _modes(typed: str) -> list[str]:
    return typed.replace(",", " ").split()


def _end_after(duration: str | None) -> int | None:
    return None if duration is None else int(time.time()) + 1 + seconds(duration)


OWNER = Parameter("--owner", parse=_owner, metavar="AGENT", help="Use this agent's pod.")
HOLDER = Parameter(
    "key:agent", parse=named_key, default=REQUIRED, metavar="KEY", help="A key, an agent or a peer."
)
SHARED = Parameter("path:container", default=REQUIRED, **PATH)
MODES = Parameter("--modes", parse=_modes, default="read", help="Any of read, write and append.")
UNTIL = Parameter("--for:expires_at", parse=_end_after, help="Such as 12h or 30d.")


@pod.calls("ls", api.ListContainer, Parameter("path", parse=_path, default="/", **PATH), OWNER)
def ls(members: list[api.Member]) -> str:
    """List a container."""
    return table((m.path, m.content_type, str(m.size), utc(m.modified)) for m in members)


@pod.command()
def get(
    path: PodPath,
    accept: Annotated[str, typer.Option(help="Convert RDF, such as to text/turtle.")] = "*/*",
    owner: Owner = None,
) -> None:
    """Print a resource."""
    wanted = {"Accept": media.essence(accept) if accept != "*/*" else accept}
    with _request("GET", _target(path, owner), wanted) as response:
        if sys.stdout.isatty():
            while line := response.readline(1 << 20):
                print(plain(line.decode(errors="replace")), end="")
        else:
            shutil.copyfileobj(response, sys.stdout.buffer, 1 << 20)
        if response.length:
            raise Unavailable("The box hung up before the end of the resource. Get it again.")


@pod.reports("put")
def put(
    path: PodPath,
    file: InputFile = STDIN,
    content_type: Annotated[
        str | None, typer.Option("--type", help="By default, what the name's ending suggests.")
    ] = None,
    owner: Owner = None,
) -> Report:
    """Store a file, or standard input, as a resource. A path that ends in / makes a container."""
    client = Client.local()
    target = _target(path, owner)
    is_rdf = paths.is_container(target) or paths.is_auxiliary(target)
    with tempfile.TemporaryFile() as body:  # The request is signed over its body's hash.
        if not (paths.is_container(target) and file.isatty()):
            shutil.copyfileobj(file, body, 1 << 20)
        size = body.tell()
        body.seek(0)
        start = body.read(1024).removeprefix(b"\xef\xbb\xbf").lstrip()
        if is_rdf:
            guessed = media.JSON_LD if start.startswith(b"{") else media.TURTLE
        else:
            guessed = media.guess(target) or (media.BYTES if b"\0" in start else "text/plain")
        content_type = (content_type or guessed).strip()
        media.essence(content_type)  # Refuses what is no media type.
        with client.request("PUT", target, body, {"Content-Type": content_type}):
            stored = {"path": _path(path), "content_type": content_type, "size": size}
    return Report(stored, f"Stored {_path(path)} ({content_type}, {size} bytes).")


@pod.reports("rm")
def rm(path: PodPath, owner: Owner = None) -> Report:
    """Delete a document or an empty container."""
    with _request("DELETE", _target(path, owner), {}):
        return Report({"path": _path(path)}, f"Deleted {_path(path)}.")


@pod.calls("grant", api.CreateMandate, HOLDER, SHARED, MODES, UNTIL)
def grant(issued: api.IssuedMandate) -> str:
    """Let a key use a container with all below it, or one document."""
    return _table([issued.record])


@pod.calls("revoke", api.RevokeMandate, HOLDER, SHARED)
def revoke(ended: api.SignedMandate) -> str:
    """End at once what `pod grant` gave."""
    mandate = ended.record
    return f"{npub(pubkey_of(mandate.agent))} no longer has a mandate for {mandate.container}."


@pod.calls("grants", api.ListMandates)
def grants(mandates: list[Mandate]) -> str:
    """List the mandates in force."""
    return _table(mandates) or "None: `agentbox pod grant KEY PATH`."


@pod.reports("export")
def export(folder: Folder, owner: Owner = None) -> Report:
    """Write the whole pod as plain files into a new or empty folder."""
    from agentbox.client.pod_folder import export_pod

    box = _box_for(folder)
    moved = export_pod(box, folder, owner and _owner_on(box, owner))
    return Report(moved, f"Exported {moved.resources} resources to {folder}.")


@pod.reports("import")
def import_(folder: Folder, owner: Owner = None) -> Report:
    """Read an export, or any folder, into the pod. Equal paths are overwritten."""
    from agentbox.client.pod_folder import import_pod

    box = _box_for(folder)
    moved = import_pod(box, folder, owner and _owner_on(box, owner))
    return Report(moved, f"Imported {moved.resources} resources from {folder}.")


def _box_for(folder: Path) -> Client:
    """The box that the environment names, or else this home's, to copy a folder to or from."""
    home = Home.default()
    real = folder.resolve()
    for own in map(Path.resolve, (home.keys, home.secrets, home.blobs)):
        if own.exists() and (own.is_relative_to(real) or real.is_relative_to(own)):
            raise Invalid(f"{real} holds the box's own keys or data. Choose another folder.")
    url, token = (os.environ.get(name, "").strip() for name in (URL_VARIABLE, TOKEN_VARIABLE))
    if not url or token:
        return Client.from_environment() or Client.local()
    try:
        return Client(url, KeyStore(home).operator)
    except NotFound:
        raise NotFound(
            f"There is no key in {home.path} to sign for the box at {url}. Run "
            "`agentbox key export` there, and give what it prints to `agentbox key import` here."
        ) from None


def _owner_on(box: Client, typed: str) -> str:
    return box(GetStatus()).agents.get(typed.strip().lower()) or named_key(typed)


@contextmanager
def _request(method: str, target: str, headers: dict[str, str]) -> Iterator[HTTPResponse]:
    """As in a shell, a container may be named without its final slash."""
    client = Client.local()
    with ExitStack() as stack:
        try:
            response = stack.enter_context(client.request(method, target, headers=headers))
        except NotFound as missing:
            try:
                retry = client.request(method, paths.as_container(target), headers=headers)
                response = stack.enter_context(retry)
            except (NotFound, Invalid):
                raise missing from None
        yield response


def _target(typed: str, owner: str | None) -> str:
    key = _owner(owner) or KeyStore(Home.default()).operator.pubkey
    return scope(key, _path(typed))


def _table(mandates: list[Mandate]) -> str:
    return table(
        (
            npub(pubkey_of(m.agent)),
            m.container,
            ",".join(m.modes).lower(),
            f"until {utc(m.expires_at)}" if m.expires_at else "no end",
        )
        for m in mandates
    )
