"""The operator's pod and who else may use it, and the pods of agents and peers."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPResponse
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple
from urllib.parse import unquote

import typer

from agentbox.api import pod as api
from agentbox.api.pod_tools import ListHeldMandates, LocateInPod
from agentbox.cli.pod_sharing import ANY_OWNER, MODES, UNTIL, sharing
from agentbox.cli.shared.group import Group, Report
from agentbox.cli.shared.names import named_key
from agentbox.cli.shared.parameters import REQUIRED, Parameter
from agentbox.cli.shared.progress import progress
from agentbox.cli.shared.terminal import STDIN, InputFile, plain, table
from agentbox.client import Client
from agentbox.errors import Forbidden, Invalid, NotFound, Unavailable
from agentbox.home import TOKEN_VARIABLE, URL_VARIABLE, Home
from agentbox.identity.did import pubkey_of
from agentbox.identity.keystore import KeyStore
from agentbox.identity.mandate import Mandate, scope
from agentbox.nostr.keys import Signer
from agentbox.nostr.nip19 import npub
from agentbox.pod import media, paths
from agentbox.times import utc

if TYPE_CHECKING:
    from agentbox.client.pod_folder import Transfer

commands = Group()
pod = commands.group("pod", "Read and write your pod or a peer's, and share yours.")
pod.add_typer(sharing)

PATH: dict[str, Any] = {"metavar": "PATH", "help": "Such as /notes/a.txt, or a URL in a pod."}
PodPath = Annotated[str, typer.Argument(**PATH)]
Folder = Annotated[Path, typer.Argument(metavar="DIR")]
WHOSE: dict[str, Any] = {"metavar": "NAME", "help": "Use this agent's or peer's pod."}
Owner = Annotated[str | None, typer.Option(**WHOSE)]


class Place(NamedTuple):
    """A resource, and a client that signs as the operator for the box that has it."""

    client: Client
    owner: str
    path: str
    peer: str | None = None

    @property
    def target(self) -> str:
        return scope(self.owner, self.path)


def _owner(typed: str | None) -> str | None:
    return named_key(typed) if typed else None


HOLDER = Parameter(
    "key:agent", parse=named_key, default=REQUIRED, metavar="KEY", help="A key, an agent or a peer."
)
SHARED = Parameter("path:container", default=REQUIRED, **PATH)


@pod.calls("ls", api.ListContainer, Parameter("path", default="/", **PATH), ANY_OWNER)
def ls(members: list[api.Member]) -> str:
    """List a container."""
    rows = (
        (_readable(m.path), m.content_type, str(m.size), utc(m.modified) if m.modified else "")
        for m in members
    )
    return table(rows, ["PATH", "TYPE", "BYTES", "MODIFIED"])


@pod.command()
def get(
    path: PodPath,
    accept: Annotated[str, typer.Option(help="Convert RDF, such as to text/turtle.")] = "*/*",
    owner: Owner = None,
) -> None:
    """Print a resource."""
    wanted = {"Accept": media.essence(accept) if accept != "*/*" else accept}
    with _request("GET", _place(path, owner), wanted) as response:
        if sys.stdout.isatty():
            while line := response.readline(1 << 20):
                print(plain(line.decode(errors="replace")), end="")
        else:
            with progress("Downloading", response.length) as meter:
                while chunk := response.read(1 << 20):
                    meter.add(sys.stdout.buffer.write(chunk))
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
    place = _place(path, owner)
    target = place.target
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
        headers = {"Content-Type": content_type}
        with (
            progress("Uploading", size) as meter,
            place.client.request("PUT", target, body, headers, meter.add),
        ):
            stored = {"path": place.path, "content_type": content_type, "size": size}
    return Report(stored, f"Stored {place.path} ({content_type}, {size} bytes).")


@pod.reports("rm")
def rm(path: PodPath, owner: Owner = None) -> Report:
    """Delete a document or an empty container."""
    place = _place(path, owner)
    with _request("DELETE", place, {}):
        return Report({"path": place.path}, f"Deleted {place.path}.")


@pod.calls("grant", api.CreateMandate, HOLDER, SHARED, MODES, UNTIL)
def grant(issued: api.IssuedMandate) -> str:
    """Let a key use a container with all below it, or one document."""
    return _table([issued.record])


@pod.calls("revoke", api.RevokeMandate, HOLDER, SHARED)
def revoke(ended: api.SignedMandate) -> str:
    """End at once what `pod grant` gave."""
    mandate = ended.record
    return f"{_holder(mandate, _names())} no longer has a mandate for {mandate.container}."


@pod.reports("grants")
def grants(
    owner: Annotated[
        str | None, typer.Option(metavar="PEER", help="List those that this peer gave you.")
    ] = None,
) -> Report:
    """List who may use which part of your pod."""
    place = _place("/", owner)
    mandates, none = [], "None: `agentbox pod grant KEY PATH`."
    if place.peer:
        none = f"None. On {place.peer}, `agentbox pod grant KEY PATH` gives one."
        with suppress(Forbidden):  # Only a key that holds a mandate may ask.
            mandates = place.client(ListHeldMandates())
    elif owner:
        raise Invalid(f"{owner} is no peer, and mandates are for your own pod. Leave --owner out.")
    else:
        mandates = place.client(api.ListMandates())
    return Report(mandates, _table(mandates) or none)


@pod.reports("export")
def export(folder: Folder, owner: Owner = None) -> Report:
    """Write the whole pod as plain files into a new or empty folder."""
    from agentbox.client.peer_folder import export_from_peer
    from agentbox.client.pod_folder import export_pod

    box = _box_for(folder)
    place = _place_on(box, "/", owner)
    with progress("Exporting") as meter:
        if place.peer:
            moved = export_from_peer(box, place.client, folder, place.owner, meter.add)
        else:
            moved = export_pod(box, folder, place.owner, meter.add)
    return _moved(moved, f"Exported {moved.resources} resources to {folder}.")


@pod.reports("import")
def import_(folder: Folder, owner: Owner = None) -> Report:
    """Read an export, a Solid account or any folder into the pod. Equal paths are overwritten."""
    from agentbox.client.peer_folder import import_to_peer
    from agentbox.client.pod_folder import import_pod

    place = _place_on(_box_for(folder), "/", owner)
    send = import_to_peer if place.peer else import_pod
    with progress("Importing") as meter:
        moved = send(place.client, folder, place.owner, meter.add)
    return _moved(moved, f"Imported {moved.resources} resources from {folder}.")


def _readable(path: str) -> str:
    """A person gets the letters of other scripts in place of their escapes. Either can be typed."""
    if not sys.stdout.isatty():
        return path
    with suppress(UnicodeError):
        shown = re.sub("(%[89A-F][0-9A-F])+", lambda run: unquote(run[0], errors="strict"), path)
        return shown if shown.isprintable() else path
    return path


def _moved(moved: "Transfer", summary: str) -> Report:
    return Report(moved, "\n".join([summary, *(f"Skipped {each}" for each in moved.skipped)]))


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


def _place_on(box: Client, typed: str, owner: str | None) -> Place:
    """A peer is asked directly, so that a file of any size streams."""
    found = box(LocateInPod(typed, owner or ""))
    if found.peer is None:
        return Place(box, found.owner, found.path)
    if not isinstance(box.credential, Signer):
        raise Invalid(f"A peer takes your key's signature, and no token. Unset {TOKEN_VARIABLE}.")
    return Place(Client(found.base, box.credential), found.owner, found.path, found.peer)


def _place(typed: str, owner: str | None) -> Place:
    box = Client.local()
    if not owner and not paths.is_url(typed.strip()):
        operator = KeyStore(Home.default()).operator.pubkey
        return Place(box, operator, paths.canonical(typed.strip()))
    return _place_on(box, typed, _owner(owner))


@contextmanager
def _request(method: str, place: Place, headers: dict[str, str]) -> Iterator[HTTPResponse]:
    """As in a shell, a container may be named without its final slash."""
    client, target = place.client, place.target
    with ExitStack() as stack:
        try:
            response = stack.enter_context(client.request(method, target, headers=headers))
        except (Forbidden, NotFound) as refusal:
            try:
                retry = client.request(method, paths.as_container(target), headers=headers)
                response = stack.enter_context(retry)
            except (Forbidden, NotFound, Invalid):
                raise refusal from None
        yield response


def _names() -> dict[str, str]:
    """By key, the names that `pod grant` and `pod revoke` take."""
    from agentbox.api.agents import ListAgents
    from agentbox.api.mesh import ListPeers

    with Client.local() as box:
        names = {pubkey_of(agent.did): agent.name for agent in box(ListAgents())}
        for peer in box(ListPeers()):
            names[peer.operator] = peer.alias
            names |= {key: f"{peer.alias}/{name}" for name, key in peer.agents.items()}
    return names | {KeyStore(Home.default()).operator.pubkey: "operator"}


def _holder(mandate: Mandate, names: dict[str, str]) -> str:
    key = pubkey_of(mandate.agent)
    return names.get(key) or npub(key)


def _table(mandates: list[Mandate]) -> str:
    names = _names()
    rows = (
        (
            _holder(m, names),
            m.container,
            ",".join(m.modes).lower(),
            f"until {utc(m.expires_at)}" if m.expires_at else "no end",
        )
        for m in mandates
    )
    return table(rows, ["WHO", "PATH", "MAY", "LASTS"])
