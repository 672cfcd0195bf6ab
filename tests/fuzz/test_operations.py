"""Each field of each operation, given what breaks careless code while the rest is sound."""

import itertools
import re
import subprocess
import sys
from contextlib import closing

import msgspec
import pytest
from msgspec import inspect

from agentbox.api.access import CreateToken
from agentbox.api.agents import AddAgent
from agentbox.api.console import StartSession
from agentbox.api.knowledge import AddConcept
from agentbox.api.system import CheckAuditChain
from agentbox.api.work import PostTask
from agentbox.identity.rights import Right
from tests.access.support import Wire, example, example_of
from tests.fuzz.support import EFFORT, NUMBERS, SHAPES, TEXTS, replaced
from tests.references import operations
from tests.support.long import THOROUGH, long

KEY = "79be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798"

# Generated values never reach these fields, which name what to dial, to run, or to write to.
FIXED = {
    "PayFetch": ["url"],
    "TopUp": ["seller"],
    "SyncRelay": ["url"],
    "Replicate": ["target"],
    "ProvisionAgent": ["forum"],
    "DeprovisionAgent": ["forum"],
    "AddAgent": ["settings"],
    "SetCheck": ["settings"],
}
# A sound value in these asks the box to wait or to start a process, which takes its time.
WAITING = ("wait", "wait_seconds")
SLOW = ("StoreSkill", "ImportSkill", "AciSearchRepo", "AciRunTests", "AwaitChange")


def sound_input(box, kind):
    """Input that gets as far into the handler as a new box allows."""
    path, name = kind.route.path, kind.__name__
    known = dict.fromkeys(("key", "payee"), KEY) | {"payer": box.operator.pubkey}
    known |= dict.fromkeys(("agent", "to", "address"), "other") | dict.fromkeys(WAITING, 0)
    known |= dict.fromkeys(("url", "seller", "forum"), box.url) | {"tool": "memory_search"}
    known |= {"command": "pytest --version"}
    if path.startswith("/v1/agents/"):
        known["name"] = "spare" if name in ("AddAgent", "PauseAgent", "RemoveAgent") else "other"
    if path.startswith("/v1/work/tasks/"):
        known |= {"id": box.call(PostTask("a")).id, "other": box.call(PostTask("b")).id}
    known |= {"id": "other"} if "/participants/" in path else {}
    known |= {"id": "default"} if "/spaces/" in path else {}
    known |= {
        "CreateMandate": {"agent": KEY},
        "ManageRelay": {"method": "banevent", "params": [KEY, "x"]},
        "PublishAcsp": {"kind": 31402, "content": {"fields": {}}, "tags": [["priority", "low"]]},
        "QueryGraph": {"query": "ASK {}"},
        "SetCheck": {"settings": {"command": ["true"]}},
        "SyncRelay": {"url": box.relay},
        "Replicate": {"target": box.relay},
    }.get(name, {})
    required = example(kind)
    wanted = {*required, *WAITING, "content", "tags" if name == "PublishAcsp" else "", "params"}
    return required | {f: known[f] for f in kind.__struct_fields__ if f in known and f in wanted}


def bad_values(kind):
    """What is of the right type, so that it gets past validation if it can."""
    match kind:
        case inspect.Metadata():
            yield from bad_values(kind.type)
        case inspect.UnionType():
            yield from itertools.chain.from_iterable(map(bad_values, kind.types))
        case inspect.StrType():
            yield from TEXTS
        case inspect.IntType() | inspect.FloatType():
            yield from NUMBERS
        case inspect.AnyType():
            yield from [*TEXTS, *NUMBERS, *SHAPES]
        case inspect.ListType() | inspect.VarTupleType():
            yield []
            yield from ([item] for item in bad_values(kind.item_type))
        case inspect.DictType():
            yield from ({text: example_of(kind.value_type)} for text in TEXTS)
            yield from ({"fields": item} for item in bad_values(kind.value_type))
        case inspect.StructType():
            for field in kind.fields:
                yield from (example_of(kind) | {field.name: bad} for bad in bad_values(field.type))


def bad_inputs(box, kind):
    sound = sound_input(box, kind)
    for field in inspect.type_info(kind).fields:
        if field.name not in (*FIXED.get(kind.__name__, ()), *WAITING):
            yield from (sound | {field.name: bad} for bad in bad_values(field.type))
    if "filter" in kind.__struct_fields__:
        for name in ("since", "limit", "search", "kinds", "#t", "ids"):
            for bad in (*TEXTS, *NUMBERS):
                yield from (sound | {"filter": {name: value}} for value in (bad, [bad]))
    if kind.__name__ == "PublishAcsp":
        for name in ("priority", "title", "p", "category", "expiration", "e"):
            yield from (replaced(sound, ["tags", 0], [name, text]) for text in TEXTS)


@pytest.fixture(scope="module")
def callers(target):
    target.call(AddAgent("other"))
    target.call(AddConcept("x"))
    return target.call(CreateToken("assistant")).token, target.call(StartSession()).token


@pytest.mark.parametrize(
    "kind",
    [pytest.param(kind, marks=long if kind.__name__ in SLOW else []) for kind in operations()],
    ids=lambda kind: kind.__name__,
)
def test_no_value_in_any_field_makes_an_operation_fail_inside(target, callers, kind):
    agent, operator = callers
    by_agent = kind.route.right is Right.ACT and "/work/tasks/" not in kind.route.path
    stride = 1 if THOROUGH else 7
    for fields in itertools.islice(bad_inputs(target, kind), 2 % stride, None, stride):
        with closing(Wire(target)) as wire:
            status, body = wire.call(kind, fields, agent if by_agent else operator)
        assert status != 500 and (status != 401 or kind.route.right is Right.PUBLIC), (
            f"{fields!r:.600}"
        )
        assert status < 300 or msgspec.json.decode(body)["message"], f"{fields!r:.600}"


def test_every_reference_in_the_openapi_document_resolves(target):
    document = target.http("GET", "/v1/openapi.json")
    named = set(re.findall(r"#/components/schemas/([^\"]+)", document.text))
    assert named and named <= document.json()["components"]["schemas"].keys()


@long
@pytest.mark.timeout(900)
def test_schemathesis_finds_no_failure_and_no_answer_outside_the_schema(start_box, tmp_path):
    # Left out: what dials, runs or writes where its input says, and what waits as long as it says.
    # The test above covers their other fields.
    waiting = [k.__name__ for k in operations() if set(WAITING) & set(k.__struct_fields__)]
    box = start_box(process=True)
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{box.url}/v1/openapi.json"]
    command += ["--header", f"Authorization: Bearer {box.call(StartSession()).token}"]
    command += ["--checks", "not_a_server_error,response_schema_conformance", "--seed", "12"]
    command += ["--phases", "fuzzing", "--max-examples", str(EFFORT // 2), "--no-color"]
    command += ["--mode", "positive", "--suppress-health-check", "all", "--request-timeout", "30"]
    for name in {*FIXED, *waiting}:
        command += ["--exclude-operation-id", name]
    # A feature that is off, such as the wallet, says so with a 503.
    statuses = '[checks]\nnot_a_server_error.expected-statuses = ["2xx", "3xx", "4xx", "503"]'
    (tmp_path / "schemathesis.toml").write_text(statuses)
    assert subprocess.run(command, cwd=tmp_path).returncode == 0
    assert "Traceback" not in box.output()
    assert box.call(CheckAuditChain()).ok
