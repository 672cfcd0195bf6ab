"""For each operation, input that the box accepts, so that a spoilt field is what it meets first."""

import secrets
from base64 import b64encode
from contextlib import suppress

from agentbox.api.agent_skills import AddAgentSkill, SkillFile
from agentbox.api.agents import AddAgent, Chat
from agentbox.api.apps import AddScript
from agentbox.api.beads import CreateEpic
from agentbox.api.console import CreateSignInLink
from agentbox.api.devices import ListDevices
from agentbox.api.governance import ListApprovals
from agentbox.api.harness import KernelExec
from agentbox.api.mcp_servers import SetMcpServer
from agentbox.api.memory import StoreMemory
from agentbox.api.pod import CreateMandate
from agentbox.api.work import ARTIFACTS, AssignTask, PostTask, SubmitResult
from agentbox.errors import Conflict
from tests.access.support import example

KEY = "79be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798"
SKILL = b"---\nname: tides\ndescription: Tide tables.\n---\nLook them up."
REACH = {"places": [{"path": "/app/", "level": "write"}]}
WAITING = ("wait", "wait_seconds")
"""A sound value in these asks the box to wait."""


def sound_input(box, kind):
    path, name = kind.route.path, kind.__name__
    known = dict.fromkeys(("key", "payee", "owner", "who"), KEY) | {"payer": box.operator.pubkey}
    known |= dict.fromkeys(("agent", "to", "address"), "other") | dict.fromkeys(WAITING, 0)
    known |= dict.fromkeys(("url", "seller", "forum"), box.url) | {"tool": "memory_search"}
    known |= {"command": "pytest --version", "when": "in 9 days"}
    known |= {"name": "other"} if path.startswith("/v1/agents/") else {}
    if path.startswith("/v1/work/tasks/"):
        known |= {"id": _task(box), "other": _task(box)}
    if path.startswith("/v1/beads/"):
        known |= {
            field: box.call(CreateEpic("a"), box.agent()).id for field in ("id", "blocker_id")
        }
    known |= {"id": "other"} if "/participants/" in path else {}
    known |= {"id": "default"} if "/spaces/" in path else {}
    required = example(kind)
    usual = {
        f: known[f] for f in kind.__struct_fields__ if f in known and f in (*required, *WAITING)
    }
    return required | usual | (PREPARED[name](box) if name in PREPARED else {})


def _task(box):
    return box.call(PostTask("a")).id


def _taken_task(box):
    return box.call(AssignTask(_task(box))).id


def _task_with_a_result(box):
    task = box.call(AssignTask(_task(box), "other")).id
    worker = box.agent("other")
    return box.call(SubmitResult(task, artifacts=(_artifact(box, worker),)), worker).id


def _artifact(box, key):
    return box.http("POST", ARTIFACTS, key, b"a").json()


def _spare(box):
    with suppress(Conflict):
        box.call(AddAgent("spare"))
    return {"name": "spare"}


def _mcp_server(box):
    return _spare(box) | {"server": "a", "url": f"{box.mock}/mcp", "check": False}


def _added_mcp_server(box):
    box.call(SetMcpServer(**_mcp_server(box)))
    return {"name": "spare", "server": "a"}


def _skill_files(_):
    return {"files": [{"path": "SKILL.md", "content": b64encode(SKILL).decode()}]}


def _added_skill(box):
    return {"name": box.call(AddAgentSkill([SkillFile("SKILL.md", SKILL)])).skill.name}


def _conversation(box):
    box.call(Chat("other", "a"))
    return {"id": "current"}


def _memory(box):
    box.call(StoreMemory(KEY, "a"), box.agent())
    return {}


def _device(box):
    box.device()
    return {"id": box.call(ListDevices(paired=True)).devices[0].id}


def _document(box):
    box.http("PUT", box.pod + "a.txt", box.operator, "a", {"Content-Type": "text/plain"})
    box.call(CreateMandate(box.agent().pubkey, "/"))
    return {"path": "/a.txt"}


def _login(box):
    return {"code": box.app.begin()}


def _script(box):
    return {"app": box.call(AddScript(secrets.token_hex(4))).client_id, "reach": REACH}


def _approval(box):
    _login(box)
    return {"id": box.call(ListApprovals()).approvals[0].code}


def _workspace_file(box):
    box.call(KernelExec("open('x', 'w').write('a')"), box.agent())
    return {}


def _trace(box):
    return box.call(KernelExec("1"), box.agent()).trace_urn


def _small_file(box):
    file = {"path": "/b.ttl", "content_type": "text/turtle", "body": "", "bases": ["http://a/"]}
    return {"owner": box.operator.pubkey, "files": [file]}


PREPARED = {
    "AciEditFile": _workspace_file,
    "AciViewFile": _workspace_file,
    "AddAgent": lambda box: {"name": "spare", "replace": True},
    "AddAgentSkill": _skill_files,
    "AddMcpServers": lambda box: _spare(box) | {"text": f"{box.mock}/mcp"},
    "AddTrigger": lambda box: {"at": "in 9 days"},
    "CallSlot": lambda box: {
        "slot": "memory",
        "method": "store",
        "arguments": {"owner": KEY, "namespace": "a", "key": "a", "value": 1},
    },
    "ChangeAgent": lambda box: _spare(box) | {"settings": {"instructions": "a"}},
    "ChangeApp": _script,
    "CheckMcpServer": _added_mcp_server,
    "ConnectAgent": lambda box: _spare(box) | {"endpoint": f"{box.mock}/v1", "model": "a"},
    "CorrectRemembered": _memory,
    "CreateDownloadLink": _document,
    "CreateMandate": lambda box: {"agent": KEY},
    "DecideApproval": _approval,
    "DecideLogin": lambda box: _login(box) | {"allow": True, "reach": REACH},
    "DecideTask": lambda box: {"id": _task_with_a_result(box)},
    "DeleteTree": _document,
    "EditTask": lambda box: {"title": secrets.token_hex(4)},
    "Forget": _memory,
    "ImportFiles": _small_file,
    "ListContainer": lambda box: _document(box) | {"path": "/"},
    "ListProviderModels": lambda box: {"endpoint": f"{box.mock}/v1"},
    "ManageRelay": lambda box: {"method": "banevent", "params": [KEY, "x"]},
    "PauseAgent": _spare,
    "PodAsk": lambda box: _document(box) | {"path": "/"},
    "PodRead": _document,
    "PodWrite": _document,
    "PreviewArtifact": lambda box: {"sha256": _artifact(box, box.operator)["sha256"]},
    "PreviewDocument": _document,
    "PublishAcsp": lambda box: {
        "kind": 31402,
        "content": {"fields": {}},
        "tags": [["priority", "low"]],
    },
    "PublishTrace": lambda box: {"task": _task(box)},
    "QueryGraph": lambda box: {"query": "ASK {}"},
    "ReadAgentSkill": _added_skill,
    "ReadConversation": _conversation,
    "ReadRemembered": _memory,
    "RedeemSignInLink": lambda box: {"code": box.call(CreateSignInLink()).url.partition("=")[2]},
    "RemoveAgent": _spare,
    "RemoveMcpServer": _added_mcp_server,
    "Replicate": lambda box: {"target": box.relay},
    "RenameDevice": _device,
    "RevokeMandate": lambda box: _document(box) and {"agent": box.agent().pubkey, "container": "/"},
    "SetCheck": lambda box: {"settings": {"command": ["true"]}},
    "SetMcpServer": _mcp_server,
    "SetSecret": lambda box: {"name": "SPARE", "value": "a-spare-secret"},
    "Share": _document,
    "SubmitLesson": lambda box: {"evidence_traces": [_trace(box)]},
    "SubmitResult": lambda box: {"id": _taken_task(box), "outcome": "unresolved"},
    "SyncRelay": lambda box: {"url": box.relay},
    "UploadSkills": _skill_files,
}
"""Each makes what its operation needs, and gives the fields that name it."""
