"""The operations that agents are offered: as tools, and as calls on a cell's `box` object."""

from inspect import getdoc
from typing import Any

import msgspec

from agentbox.api import harness, knowledge, memory, mesh, payments, work_view
from agentbox.api import harness_learning as learning
from agentbox.api.operation import Operation
from agentbox.errors import Invalid, NotFound

# Every tool costs a model context on every turn, so what a cell can do in a line is no tool.
# Common clients refuse dots in names.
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
    "memory_search": memory.SearchMemory,
    "lesson_submit": learning.SubmitLesson,
    "skill_store": learning.StoreSkill,
    "skill_search": learning.SearchSkills,
    "kg_add": knowledge.AddConcept,
    "kg_query": knowledge.QueryGraph,
    "pay_fetch": payments.PayFetch,
    "work_view": work_view.TakeView,
    "work_act": work_view.ActOnView,
    "work_read": work_view.ReadArtifact,
    "mesh_send": mesh.Send,
    "mesh_inbox": mesh.ListInbox,
}

CELL_CALLS: dict[str, type[Operation[Any]]] = {
    "memory.store": memory.StoreMemory,
    "memory.get": memory.GetMemory,
    "memory.search": memory.SearchMemory,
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
    "mesh.send": mesh.Send,
    "mesh.sent": mesh.GetSent,
    "mesh.inbox": mesh.ListInbox,
    "mesh.peers": mesh.ListPeers,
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


def description(kind: type) -> str:
    return " ".join((getdoc(kind) or "").split())


def input_schema(kind: type[Operation[Any]]) -> dict[str, Any]:
    """JSON Schema without references, which some model providers refuse."""
    (root,), parts = msgspec.json.schema_components([kind], ref_template="{name}")

    def inline(node: Any) -> Any:
        if isinstance(node, list):
            return [inline(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            part = parts[node["$ref"]]
            node = {key: part[key] for key in part if key not in ("title", "description")}
        return {key: inline(value) for key, value in node.items()}

    schema: dict[str, Any] = inline(root)
    return schema


def tool_call(name: str, arguments: dict[str, Any]) -> Operation[Any]:
    """The operation that a model's call stands for. Models often send numbers as text."""
    if name not in TOOLS:
        raise NotFound(f"There is no tool {name!r:.80}. Choose from: {', '.join(TOOLS)}.")
    try:
        operation: Operation[Any] = msgspec.convert(arguments, TOOLS[name], strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(f"{error}. Check the arguments against the schema of {name}.") from None
    return operation
