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
from agentbox.api.slots import AddTenant
from agentbox.api.system import CheckAuditChain
from agentbox.identity.rights import Right
from agentbox.nostr.keys import SecretKey
from tests.access.support import Wire, example_of
from tests.fuzz.sound import PREPARED, WAITING, sound_input
from tests.fuzz.support import EFFORT, NUMBERS, SHAPES, STRIDE, TEXTS, each_spoilt
from tests.references import operations
from tests.solid_apps.support import App
from tests.support.long import THOROUGH, long

# Generated values never reach these fields, which name what to dial, to run, or to write to.
ADDRESSES = {"url", "endpoint", "seller", "forum"}
FIXED = {
    "Replicate": ["target"],
    "AddAgent": ["settings"],
    "ChangeAgent": ["settings"],
    "SetCheck": ["settings"],
    "AddMcpServers": ["text"],
    "SetMcpServer": ["command", "read_paths", "write_paths", "network"],
}
# These start a process or wait, which takes its time.
SLOW = ("StoreSkill", "ImportSkill", "AciSearchRepo", "AciRunTests", "AwaitChange", "AciEditFile")
SLOW += ("AciViewFile", "SubmitLesson", "ConnectAgent", "AddMcpServers", "CheckMcpServer")
# Their sound input is refused, so their fields are tried only as far as that refusal.
NOT_ACCEPTED = {
    *("ProvisionAgent", "ElevateConcept", "ScanForElevation"),  # No host is linked.
    *("AddPeer", "JoinSpace", "GetSent", "MakeInvoice"),  # There is no peer and no wallet.
    *("SendFile", "CallMcpTool", "ReadArtifact", "PlaceBid"),  # No agent is at work.
    *("StoreSkill", "GetSkill", "UseSkill", "ContradictLesson", "KernelInspect"),
    *("RevokeRule", "RemoveLink", "Retract"),
}

CURSORS = [
    gap.join(parts)
    for gap in " :./"
    for bad in ("²", "9" * 20, "-1", "", "nan", "a\0b")
    for parts in ([bad, "1"], ["1", bad], ["1", "1", bad])
]


def fixed_fields(kind):
    return {*ADDRESSES, *FIXED.get(kind.__name__, ())} & set(kind.__struct_fields__)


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


def changes(kind, sound):
    """Fields to put in the place of the sound ones."""
    for field in inspect.type_info(kind).fields:
        if field.name in (*fixed_fields(kind), *WAITING):
            continue
        bad = [*bad_values(field.type)]
        if field.name in ("after", "before") and "" in bad:
            bad += CURSORS
        if isinstance(sound.get(field.name), list):
            bad += each_spoilt(sound[field.name], stride=3)
        others = {"at": None} if field.name in ("cron", "every", "pod") else {}
        yield from (others | {field.name: value} for value in bad)
    if "filter" in kind.__struct_fields__:
        for name in ("since", "limit", "search", "kinds", "#t", "ids"):
            for bad in (*TEXTS, *NUMBERS):
                yield from ({"filter": {name: value}} for value in (bad, [bad]))
    if kind.__name__ == "PublishAcsp":
        for name in ("priority", "title", "p", "category", "expiration", "e"):
            yield from ({"tags": [[name, text]]} for text in TEXTS)


@pytest.fixture(scope="module")
def call(target):
    """Calls an operation as someone who may, and gives the status and the body."""
    target.call(AddAgent("other"))
    target.call(AddConcept("x"))
    target.call(AddTenant((tenant := SecretKey.generate()).pubkey, ("memory",)))
    target.app = App(target).log_in()
    agent, session = target.call(CreateToken("assistant")).token, target.call(StartSession()).token
    holders = {Right.ACT: agent, Right.USE_A_MANDATE: agent, Right.USE_AS_BACKEND: tenant}

    def call(kind, fields):
        route = kind.route
        credential = target.operator if route.signed_only else session
        if "/work/tasks/" not in route.path:
            credential = holders.get(route.right, credential)
        with closing(Wire(target)) as wire:
            return wire.call(kind, fields, credential)

    return call


each_operation = pytest.mark.parametrize(
    "kind",
    [pytest.param(kind, marks=long if kind.__name__ in SLOW else []) for kind in operations()],
    ids=lambda kind: kind.__name__,
)


@long
@each_operation
def test_the_sound_input_of_an_operation_with_several_fields_is_accepted(target, call, kind):
    """Otherwise a refusal for one field would hide what the others do."""
    if len({*kind.__struct_fields__} - {*fixed_fields(kind), *WAITING}) > 1:
        status, body = call(kind, sound_input(target, kind))
        assert (status < 300) != (kind.__name__ in NOT_ACCEPTED), body


@each_operation
def test_no_value_in_any_field_makes_an_operation_fail_inside(target, call, kind):
    sound = sound_input(target, kind)
    for change in itertools.islice(changes(kind, sound), 2 % STRIDE, None, STRIDE):
        status, body = call(kind, sound | change)
        shown = f"{change!r:.600}"
        assert status != 500 and (status != 401 or kind.route.right is Right.PUBLIC), shown
        assert status < 300 or msgspec.json.decode(body)["message"], shown
        if THOROUGH and status < 300 and kind.route.method != "GET" and kind.__name__ in PREPARED:
            sound = sound_input(target, kind)  # What it named may be used up.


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
    for name in {*waiting, *(kind.__name__ for kind in operations() if fixed_fields(kind))}:
        command += ["--exclude-operation-id", name]
    # A feature that is off, such as the wallet, says so with a 503.
    statuses = '[checks]\nnot_a_server_error.expected-statuses = ["2xx", "3xx", "4xx", "503"]'
    (tmp_path / "schemathesis.toml").write_text(statuses)
    assert subprocess.run(command, cwd=tmp_path).returncode == 0
    assert "Traceback" not in box.output()
    assert box.call(CheckAuditChain()).ok
