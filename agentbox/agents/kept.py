"""What turns keep: conversations and their files, runs, and workspaces."""

from dataclasses import dataclass

import msgspec

from agentbox.agents.conversations.records import SESSIONS
from agentbox.agents.conversations.store import CONTEXT_PAGES
from agentbox.agents.files import old_copies
from agentbox.agents.files.store import ChatFiles
from agentbox.agents.files.workspace import FOLDER
from agentbox.agents.guest_workspaces import LEAVING, free_guest_workspaces
from agentbox.core.core import Core
from agentbox.core.kept import Kept, Pruning, field_of, working_days
from agentbox.core.workspaces import GUEST_SIDE
from agentbox.identity.rights import Role
from agentbox.nostr.kinds import SESSION_SUMMARY
from agentbox.pod.kept import OF_OPERATOR, PodPruning, blobs_of

_IN_SESSIONS = f"{OF_OPERATOR} AND parent GLOB '{SESSIONS}*/'"
_IN_FILES = f"{OF_OPERATOR} AND parent GLOB '{SESSIONS}*/files/*/'"
_BESIDE_FILES = f"{_IN_SESSIONS} AND parent NOT GLOB '{SESSIONS}*/*/'"
_HEX = "[0-9a-f]"
_IS_RECORD = f"""(
    name GLOB '????-??-??-{_HEX * 12}*.jsonld' OR name GLOB '{_HEX * 64}.jsonld'
)"""
# Of a conversation that goes on, a model is given the latest pages, and the summary of the rest.
_IS_CONTEXT = f"""EXISTS (
    SELECT 1 FROM conversations open WHERE name GLOB open.id || '*' AND (
        name GLOB '*-earlier.jsonld'
        OR max(1, CAST(substr(name, length(open.id) + 2) AS INTEGER)) > page - {CONTEXT_PAGES})
)"""
_IS_OWED = "EXISTS (SELECT 1 FROM jobs WHERE instr(CAST(payload AS TEXT), parent))"


def kept(core: Core, files: ChatFiles, pods: PodPruning) -> list[Kept]:
    chats = _Chats(files, pods)
    return [
        Kept(
            name="conversations",
            worth="stored",
            holds="Transcripts of chats, with triggers' answers",
            tables=("conversations",),
            shares={"pod_resources": _BESIDE_FILES},
            blobs=blobs_of(_BESIDE_FILES),
            free=chats.free_transcripts,
        ),
        Kept(
            name="chat-files",
            worth="stored",
            holds="Files that were sent in chats",
            shares={"pod_resources": _IN_FILES},
            blobs=blobs_of(_IN_FILES),
            free=chats.free_files,
        ),
        Kept(
            name="file-copies",
            worth="working",
            holds="Copies of chat files in workspaces",
            paths=(f"workspaces/*/{FOLDER}",),
            free=chats.free_copies,
            days=working_days(core),
        ),
        Kept(
            name="runs",
            worth="working",
            holds="How each turn ended",
            tables=("runs",),
            free=_free_runs,
            days=working_days(core),
        ),
        Kept(
            name="guest-workspaces",
            worth="working",
            holds="Where agents worked for guests",
            paths=(f"workspaces/*@{GUEST_SIDE}*", f"workspaces/{LEAVING}*"),
            free=free_guest_workspaces,
            days=working_days(core),
            advice="Only once the guest's grants have ended",
        ),
        Kept(
            name="scratch",
            worth="working",
            holds="Trees of tasks and checks under way, and caches",
            tables=("mcp_listings", "known_urls"),
            paths=("workspaces/*@task-*", "scratch", "cache"),
            advice="Goes when its work ends",
        ),
        Kept(
            name="workspaces",
            worth="stored",
            holds="Agents' own files, also of removed agents",
            paths=("workspaces",),
            advice="Delete files under workspaces/",
        ),
    ]


async def _free_runs(pruning: Pruning) -> None:
    await pruning.rows("runs", f"coalesce({field_of('endedAt')}, :before) < :before")


@dataclass
class _Chats:
    files: ChatFiles
    pods: PodPruning

    async def free_transcripts(self, pruning: Pruning) -> None:
        await self.pods.documents(
            pruning, f"{_BESIDE_FILES} AND {_IS_RECORD} AND NOT {_IS_CONTEXT}"
        )
        agents = [grant.key for grant in pruning.core.grants.ever(Role.AGENT)]
        await pruning.rows(  # A summary quotes its conversation.
            "relay_events",
            f"kind = {SESSION_SUMMARY} AND arrived_at < :before "
            f"AND {field_of('pubkey', 'body')} IN (SELECT value FROM json_each(:agents))",
            agents=msgspec.json.encode(agents).decode(),
        )

    async def free_files(self, pruning: Pruning) -> None:
        if not pruning.dry_run:  # First, since a copy is known for one only beside its original.
            await self.free_copies(pruning)
        await self.pods.documents(pruning, f"{_IN_FILES} AND NOT {_IS_OWED}")
        await self.pods.empty_containers(pruning, _IN_FILES)

    async def free_copies(self, pruning: Pruning) -> None:
        await old_copies.free(pruning, self.files)
