"""The checks of `agentbox doctor`. Each says what it found, or raises the cause and the cure."""

import os
import shlex
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from urllib.request import Request, urlopen

import apsw
import msgspec
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from agentbox.api.agents import CheckAgent, ListAgents
from agentbox.api.mesh import ListLinks, ListPeers
from agentbox.api.system import GetHealth, GetStatus
from agentbox.api.work_board import ListStalled
from agentbox.api.work_cluster import GetCluster
from agentbox.backup.plain_files import plain_file_faults
from agentbox.cli.shared.reachability import phone_problem
from agentbox.cli.work.cluster import NO_CLUSTER, faults_of, is_usable
from agentbox.client import Client
from agentbox.config.file import load
from agentbox.core.activity import check_chain
from agentbox.core.restore_pause import REASON
from agentbox.errors import AgentboxError, Damaged, Unavailable
from agentbox.home import Home
from agentbox.identity.did import pubkey_of
from agentbox.identity.keystore import KeyStore
from agentbox.jobs.store import count_failed
from agentbox.nostr.nip98 import WINDOW_SECONDS
from agentbox.storage.checks import altered_blobs, altered_documents, check_database, has_database
from agentbox.storage.connection import check_pages, opened
from agentbox.times import unix_time

ANSWER_SECONDS = 10
LOW_SPACE_BYTES = 500_000_000
_FROM_BACKUP = "Restore a backup into a new home, and keep this one as it is."


class Advice(Exception):
    """Worth knowing, and no fault."""


class Skipped(Exception):
    """There is nothing to check."""


def config(home: Home) -> str:
    settings = load(home.config)
    # The storage check reports a database that is missing or damaged.
    with suppress(Skipped, Damaged), _database(home) as db:
        if faults := plain_file_faults(home, settings, db):
            raise AgentboxError(" ".join(faults))
    return f"{home.config} is valid"


def permissions(home: Home) -> str:
    _require_database(home)
    ours = [home.config, home.database, home.keys, home.secrets, home.blobs, home.workspaces]
    for path in filter(os.path.exists, [*ours, *home.keys.glob("*"), *home.secrets.glob("*")]):
        found = path.stat()
        if found.st_uid != os.getuid():
            raise AgentboxError(f"{path} belongs to another user. Run the box as its owner.")
        if found.st_mode & 0o077 and home.path.stat().st_mode & 0o077:
            cure = f"chmod go= {shlex.quote(str(path))}"
            raise AgentboxError(f"Other users can reach {path}. Run: {cure}")
    return "only you can read the keys and the data"


def storage(home: Home) -> str:
    check_database(home)
    with _database(home) as db:
        check_pages(db)
        faults = KeyStore(home).faults(db) + altered_documents(db)
        faults += altered_blobs(db, home).values()
    if faults:
        raise AgentboxError(" ".join(faults))
    if count := len(list(home.unclaimed.glob("*"))):
        raise Advice(
            f"{home.unclaimed} holds {count} files that the database does not know, from a crash "
            "or from a later copy of the database. If nothing is missing, delete the folder."
        )
    if (free := shutil.disk_usage(home.path).free) < LOW_SPACE_BYTES:
        raise Advice(f"Only {free // 10**6} MB are free. Make room before writes are refused.")
    return f"the database and the blobs are whole; {free // 10**9} GB free"


def audit_chain(home: Home) -> str:
    with _database(home) as db:
        chain = check_chain(db)
    if not chain.ok:
        raise AgentboxError(f"At entry {chain.broken_at}, {chain.reason}. {_FROM_BACKUP}")
    return f"{chain.checked} entries, ending in {chain.tail_hash}"


def box(home: Home) -> str:
    _require_database(home)
    if not home.is_serving():
        raise Advice("It is not running. Start it with `agentbox up`.")
    client = Client.local(home)
    status = client(GetStatus())
    down = [slot for slot, state in client(GetHealth()).adapters.items() if state == "degraded"]
    if down:
        why = " ".join(status.degraded.values()) or "The box's log says why."
        raise Unavailable(f"These do not work: {', '.join(down)}. {why}")
    if status.on_hold:
        raise Advice(REASON)
    return f"answers at {client.url}"


def jobs(home: Home) -> str:
    with _database(home) as db:
        failed = count_failed(db) if db.table_exists("main", "jobs") else 0
    if failed:
        raise AgentboxError(
            f"Failed for good: {failed}. `agentbox job list --failed` says why; "
            "then use `agentbox job retry ID` or `agentbox job drop ID`."
        )
    return "none has failed"


def agents(home: Home) -> str:
    client = _running(home)
    found = {agent.name: client(CheckAgent(agent.name)) for agent in client(ListAgents())}
    if broken := [f"{name}: {each.message}." for name, each in found.items() if not each.ok]:
        raise Unavailable(" ".join(broken))
    return "; ".join(f"{name}: {each.message}" for name, each in found.items()) or "there are none"


def tasks(home: Home) -> str:
    if not (stalled := _running(home)(ListStalled(limit=4))):
        return "none is stalled"
    each = [f"Task {t.id[:12]}: {t.why} Run: {t.next[0].command}" for t in stalled[:3]]
    raise Advice("; ".join(each + ["`agentbox task stalled` lists more"] * len(stalled[3:])))


def sandbox(home: Home) -> str:
    client = _running(home)
    deadline = time.monotonic() + ANSWER_SECONDS
    while (state := client(GetStatus()).sandbox) == "starting" and time.monotonic() < deadline:
        time.sleep(0.1)
    if state in ("landlock", "bubblewrap"):
        return f"code runs confined, by {state}"
    if state.startswith("No sandbox"):
        raise Unavailable(state)
    raise Advice(state)


def cluster(home: Home) -> str:
    found = _running(home)(GetCluster())
    if found.address is None:
        raise Skipped(NO_CLUSTER)
    if faults := " ".join(faults_of(found)):
        raise Advice(faults) if is_usable(found) else Unavailable(faults)
    rest = f"; {found.more} more were not asked" if found.more else ""
    return f"nodes of {found.address} that can run the checks: {len(found.nodes)}{rest}"


def clock(home: Home) -> str:
    """Against the box's own past, and against each peer that answers."""
    cure = "Turn on time sync, as with `timedatectl set-ntp true`."
    with _database(home) as db:
        last = db.execute("SELECT entry FROM activity ORDER BY seq DESC LIMIT 1").get
    written = unix_time(msgspec.json.decode(last)["ts"]) if last else 0
    if (behind := written - time.time()) > WINDOW_SECONDS:
        raise AgentboxError(f"The clock is {behind:.0f} s behind the box's last record. {cure}")
    peers = Client.local(home)(ListPeers()) if home.running_url() else []
    for peer in (peer for peer in peers if peer.state == "up" and peer.urls):
        if abs(skew := _skew(peer.urls[0])) > WINDOW_SECONDS / 2:
            raise AgentboxError(f"The clock is {abs(skew):.0f} s off {peer.alias}'s. {cure}")
    return "agrees with the box's records" + (" and its peers" if peers else "")


def peers(home: Home) -> str:
    client = _running(home)
    found = client(ListPeers())
    relays = client(ListLinks())
    if not found and not relays:
        raise Skipped("none is enrolled")
    if load(home.config).federation.mode == "standalone":
        raise Advice("The box dials no peer. Run: agentbox config set federation.mode client")
    down = [f"{p.alias} is {p.state} ({p.last_error})" for p in found if p.state != "up"]
    down += [f"{r.url} is {r.state} ({r.last_error})" for r in relays if r.state != "up"]
    if down:
        raise Advice(f"{'; '.join(down)}. Check that it runs, and that it has added your card.")
    return f"{len(found)} peers and {len(relays)} relays answer"


def public_urls(home: Home) -> str:
    operator = pubkey_of(_running(home)(GetStatus()).operator)
    if not (urls := load(home.config).server.public_urls):
        raise Skipped("server.public_urls names none")
    for url in urls:
        _visit(f"{url}/", operator)
    return f"{', '.join(urls)} leads to this box"


def phone(home: Home) -> str:
    relay = _running(home)(GetStatus()).relay
    if problem := phone_problem(relay):
        raise Advice(problem)
    return f"a phone can use {relay}"


CHECKS = (
    *(config, permissions, storage, audit_chain),
    *(box, jobs, sandbox, cluster, agents, tasks, clock, peers, public_urls, phone),
)
"""Each is shown under its function's name."""


def _require_database(home: Home) -> None:
    if has_database(home):
        return
    try:
        check_database(home)
    except Damaged:
        raise Skipped("the database is missing") from None
    raise Skipped(f"{home.path} has no box yet; `agentbox up` makes one")


def _running(home: Home) -> Client:
    if not home.is_serving():
        raise Skipped("the box is not running")
    return Client.local(home)


@contextmanager
def _database(home: Home) -> Iterator[apsw.Connection]:
    _require_database(home)
    try:
        with opened(home.database) as db:
            yield db
    except apsw.Error as error:
        raise Damaged(f"The database cannot be read: {error}. {_FROM_BACKUP}") from None


def _skew(base: str) -> float:
    try:
        with urlopen(f"{base}/livez", timeout=ANSWER_SECONDS) as reply:
            return float(parsedate_to_datetime(reply.headers["Date"]).timestamp() - time.time())
    except (OSError, ValueError, TypeError, HTTPException):
        return 0  # It dials us, and cannot be dialled.


def _visit(url: str, operator: str) -> None:
    """Ask for the relay's description and open its socket, as a phone's app does."""
    try:
        request = Request(url, headers={"Accept": "application/nostr+json"})
        with urlopen(request, timeout=ANSWER_SECONDS) as reply:
            found = msgspec.json.decode(reply.read(65536), type=dict[str, object]).get("pubkey")
    except (OSError, ValueError, HTTPException) as error:
        raise Unavailable(
            f"{url} does not lead to a relay ({error}). Check the proxy and its certificate."
        ) from None
    if found != operator:
        raise Unavailable(f"{url} leads to another relay. Check server.public_urls.")
    relay = url.replace("http", "ws", 1).removesuffix("/")
    for address, cure in (
        (f"{relay}/", "Make the proxy pass the Upgrade header"),
        (relay, "Apps drop the last slash, so make the proxy take this URL too"),
    ):
        try:
            with connect(address, open_timeout=ANSWER_SECONDS):
                pass
        except (OSError, WebSocketException) as error:
            raise Unavailable(f"{address} takes no WebSocket ({error}). {cure}.") from None
