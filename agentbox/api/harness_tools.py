"""The operations that agents are offered: as tools, and as calls on a cell's `box` object."""

from contextlib import suppress
from functools import cache
from inspect import getdoc
from typing import Any, TypeVar

import msgspec

from agentbox.api import (
    added_tools,
    agent_skills,
    files,
    harness,
    knowledge,
    memory,
    mesh,
    notices,
    payments,
    pod_tools,
    triggers,
    web,
    work_view,
)
from agentbox.api import harness_learning as learning
from agentbox.api.operation import Operation
from agentbox.errors import Invalid, NotFound

# An MCP client gives its model every tool on every turn, so what a cell can do in a line is no
# tool. Common clients refuse dots in names.
TOOLS: dict[str, type[Operation[Any]]] = {
    "kernel_exec": harness.KernelExec,
    "kernel_list_vars": harness.KernelListVars,
    "kernel_inspect": harness.KernelInspect,
    "kernel_reset": harness.KernelReset,
    "kernel_interrupt": harness.KernelInterrupt,
    "kernel_install_pkg": harness.KernelInstallPkg,
    "aci_view_file": harness.AciViewFile,
    "aci_edit_file": harness.AciEditFile,
    "aci_search_repo": harness.AciSearchRepo,
    "aci_run_tests": harness.AciRunTests,
    "aci_submit": harness.AciSubmit,
    "memory_store": memory.StoreMemory,
    "memory_search": memory.Recall,
    "lesson_submit": learning.SubmitLesson,
    "skill_store": learning.StoreSkill,
    "skill_search": learning.SearchSkills,
    "pod_read": pod_tools.PodRead,
    "pod_write": pod_tools.PodWrite,
    "pod_list": pod_tools.PodList,
    "pod_ask": pod_tools.PodAsk,
    "web_fetch": web.WebFetch,
    "web_search": web.WebSearch,
    "kg_add": knowledge.AddConcept,
    "kg_query": knowledge.QueryGraph,
    "pay_fetch": payments.PayFetch,
    "work_view": work_view.TakeView,
    "work_act": work_view.ActOnView,
    "work_read": work_view.ReadArtifact,
    "mesh_send": mesh.Send,
    "mesh_inbox": mesh.ListInbox,
    "remind": triggers.Remind,
    "trigger_add": triggers.AddOwnTrigger,
    "trigger_list": triggers.ListOwnTriggers,
    "trigger_remove": triggers.RemoveOwnTrigger,
    "notify": notices.Notify,
    "file_send": files.SendFile,
}
_LEADING_TO_ADDED: dict[str, type[Operation[Any]]] = {
    "tool_search": added_tools.SearchTools,
    "skill_read": agent_skills.ReadAgentSkill,
}
"""Their descriptions name an agent's servers and skills, so `ListAddedTools` gives those."""

CELL_CALLS: dict[str, type[Operation[Any]]] = {
    "memory.store": memory.StoreMemory,
    "memory.get": memory.GetMemory,
    "memory.search": memory.SearchMemory,
    "memory.recall": memory.Recall,
    "memory.list": memory.ListMemory,
    "memory.delete": memory.DeleteMemory,
    "lessons.submit": learning.SubmitLesson,
    "lessons.search": learning.SearchLessons,
    "lessons.contradict": learning.ContradictLesson,
    "skills.store": learning.StoreSkill,
    "skills.search": learning.SearchSkills,
    "skills.get": learning.GetSkill,
    "skills.load": learning.UseSkill,
    "skills.adopt": learning.ImportSkill,
    "tools.search": added_tools.SearchTools,
    "tools.call": added_tools.CallMcpTool,
    "mesh.send": mesh.Send,
    "mesh.sent": mesh.GetSent,
    "mesh.inbox": mesh.ListInbox,
    "mesh.peers": mesh.ListPeers,
    "notify": notices.Notify,
    "pod.ask": pod_tools.PodAsk,
    "web.fetch": web.WebFetch,
    "web.search": web.WebSearch,
    "traces.get": harness.GetTrace,
    "kg.add": knowledge.AddConcept,
    "kg.remove": knowledge.RemoveConcept,
    "kg.unlink": knowledge.RemoveLink,
    "kg.graph": knowledge.GetGraph,
    "kg.query": knowledge.QueryGraph,
    "kg.elevate": knowledge.ElevateConcept,
    "kg.scan": knowledge.ScanForElevation,
    "pay_fetch": payments.PayFetch,
    "pay.budget": payments.GetBudget,
    "pay.receipts": payments.ListReceipts,
    "pay.top_up": payments.TopUp,
}

_PORTABLE_KEYWORDS = (
    *("type", "description", "enum", "default", "required", "additionalProperties"),
    *("minimum", "maximum"),
)
_ANY_VALUE = [{"type": each} for each in ("string", "number", "boolean", "object", "array")]
_Kind = TypeVar("_Kind", bound=Operation[Any])
_fields = cache(msgspec.structs.fields)


def description(kind: type) -> str:
    return " ".join((getdoc(kind) or "").split())


def input_schema(kind: type[Operation[Any]]) -> dict[str, Any]:
    """JSON Schema that every provider takes. The box itself checks the limits that it omits."""
    (root,), parts = msgspec.json.schema_components([kind], ref_template="{name}")
    return _portable(root, parts)


def _portable(node: dict[str, Any], parts: dict[str, Any]) -> dict[str, Any]:
    """llama.cpp makes a grammar of a schema, and refuses many patterns and large lengths."""
    if "$ref" in node:
        node = {key: value for key, value in parts[node["$ref"]].items() if key != "description"}
    kept = {key: node[key] for key in _PORTABLE_KEYWORDS if node.get(key) is not None}
    if "enum" in node:
        kept.setdefault("type", "string" if isinstance(node["enum"][0], str) else "integer")
    if "properties" in node:
        fields = node["properties"].items()
        kept["properties"] = {name: _portable(field, parts) for name, field in fields}
    for key in ("items", "additionalProperties"):
        if isinstance(node.get(key), dict):
            kept[key] = _portable(node[key], parts)
    if "type" in kept:
        return {"items": {}} | kept if kept["type"] == "array" else kept
    choices = [each for each in node.get("anyOf", _ANY_VALUE) if each != {"type": "null"}]
    options = [_portable(each, parts) for each in choices]
    return options[0] | kept if len(options) == 1 else {"anyOf": options} | kept


def tool_call(name: str, arguments: dict[str, Any]) -> Operation[Any]:
    """The operation that a model's call stands for, wherever its meaning is plain."""
    while name == "tool_call":  # Its arguments have the same form.
        inner = _converted(added_tools.CallMcpTool, name, arguments)
        name, arguments = inner.name, inner.arguments
    if added_tools.SEPARATOR in name:
        return added_tools.CallMcpTool(name, arguments)
    if (kind := TOOLS.get(name) or _LEADING_TO_ADDED.get(name)) is None:
        choices = ", ".join([*TOOLS, "tool_search"])
        raise NotFound(f"There is no tool {name!r:.80}. Choose from: {choices}.")
    return _converted(kind, name, arguments)


def _converted(kind: type[_Kind], name: str, arguments: dict[str, Any]) -> _Kind:
    try:
        operation: _Kind = msgspec.convert(_as_meant(arguments, kind), kind, strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(f"{error}. Check the arguments against the schema of {name}.") from None
    return operation


def _as_meant(arguments: dict[str, Any], kind: type[Operation[Any]]) -> dict[str, Any]:
    """Models send `null` for what they leave out, and lists and objects as JSON text."""
    meant = dict(arguments)
    for field in _fields(kind):
        if field.encode_name not in arguments:
            continue
        value = arguments[field.encode_name]
        try:
            msgspec.convert(value, field.type, strict=False)
        except msgspec.ValidationError:
            if isinstance(value, str):
                with suppress(ValueError, RecursionError):
                    value = meant[field.encode_name] = msgspec.json.decode(value)
            if value is None and not field.required:
                del meant[field.encode_name]
    return meant
