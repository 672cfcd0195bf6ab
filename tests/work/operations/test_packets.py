import io
import json
import os
import random
import subprocess
from base64 import b64decode, b64encode

import pytest

from agentbox.api import work_records as wire
from agentbox.api.work_evidence import PublishTrace
from agentbox.errors import Unprocessable
from agentbox.work.operations import audit_packet
from tests.support.box import AGENTBOX, ThreadedBox
from tests.work.scenes import Scene
from tests.work.support import QUICK_CHECK, RIGHT, WRONG, make_repo, post_repo, scripted, until


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packet")
    box = ThreadedBox(folder / "home", QUICK_CHECK).start()
    try:
        scripted(box, "coder", WRONG, RIGHT)
        until(box, task := post_repo(box, make_repo(folder / "repo")), step="stamp")
        path = box.call(PublishTrace(task=task)).packet
        return box.http("GET", path, box.operator).content.splitlines()
    finally:
        box.stop()


def audit(lines):
    return audit_packet.audit(io.BytesIO(b"\n".join(lines)))


def fault_in(lines):
    with pytest.raises(Unprocessable) as caught:
        audit(lines)
    return str(caught.value)


def name_of(line):
    fields = json.loads(line)
    return fields.get("artifact") or fields["record"]["id"]


def test_verify_needs_no_home_and_takes_a_file_as_windows_saves_it(lines, tmp_path):
    def verify():
        environment = os.environ | {"AGENTBOX_HOME": str(tmp_path / "absent")}
        command = [*AGENTBOX, "verify", file]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    (file := tmp_path / "packet").write_bytes(b"\xef\xbb\xbf" + b"\r\n\r\n".join(lines))
    assert "is accepted" in (done := verify()).stdout and done.returncode == 0
    file.write_bytes(b"\n".join(lines[:-1]))
    assert name_of(lines[-1]) in (done := verify()).stderr and done.returncode == 1
    assert not (tmp_path / "absent").exists()


def test_changing_any_byte_of_a_record_or_artifact_fails_and_names_it(lines):
    chance = random.Random(9)
    for line in lines[1:]:
        name = name_of(line)
        for position in range(len(line)):
            changed = bytearray(line)
            changed[position] ^= 1 << chance.randrange(8)
            fault = fault_in([lines[0], changed])  # A line is judged as it is read.
            in_the_name = 0 <= position - line.index(name.encode()) < 64
            assert "Line 2" in fault and (name in fault or in_the_name), (position, fault)


def test_a_changed_artifact_is_named_though_its_encoding_is_sound(lines):
    fields = json.loads(lines[-1])
    fields["base64"] = b64encode(b64decode(fields["base64"]) + b"!").decode()

    assert fields["artifact"] in fault_in([*lines[:-1], json.dumps(fields).encode()])


def test_dropping_any_record_or_artifact_fails_and_names_it(lines):
    assert len(audit(lines).artifacts) == 5
    for number in range(1, len(lines)):
        assert name_of(lines[number]) in fault_in(lines[:number] + lines[number + 1 :])


def test_a_record_that_the_trace_does_not_cover_is_refused(lines):
    stray = Scene().task
    assert stray.id in fault_in([*lines, audit_packet.record_line(stray)])


def test_a_trace_that_the_policy_does_not_bear_out_fails_and_names_the_record():
    scene = Scene()
    forged = scene.check(result := scene.complete(scene.assign()), by="worker")
    decision = scene.decide("accept", result, forged)
    facts = wire.Facts(status="accepted", completed=True, verified=True, accepted=True, paid=False)
    body = wire.PublishedTrace(
        subject="task", heads=(decision.id,), tasks={scene.task.id: facts}, with_artifacts=False
    )
    trace = scene.sign("stranger", body)

    assert forged.id in fault_in(
        [audit_packet.header_line(trace.id), *map(audit_packet.record_line, scene.records)]
    )


@pytest.mark.parametrize("text", [b"", b"{}", b"\xff\xfe{\x00", b"[" * 100_000])
def test_a_file_that_is_no_packet_says_so(text):
    assert "agentbox trace" in fault_in([text])
