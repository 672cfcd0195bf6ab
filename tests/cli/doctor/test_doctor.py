import json
import os
import subprocess

import apsw
import pytest

from agentbox.api.agents import AddAgent
from agentbox.config.agents import AgentSettings
from tests.support.box import ThreadedBox, eventually
from tests.support.http_server import serving
from tests.support.long import long


def findings(box):
    done = subprocess.run(
        [*box.command, "doctor", "--json"], env=box.environment, capture_output=True
    )
    found = {finding.pop("check"): finding for finding in json.loads(done.stdout)}
    assert done.returncode == any(finding["status"] == "failed" for finding in found.values())
    return found


def failures(box):
    return {name: f["message"] for name, f in findings(box).items() if f["status"] == "failed"}


def test_a_sound_box_passes_running_or_stopped(box):
    found = findings(box)
    assert [name for name, finding in found.items() if finding["status"] != "ok"] == [
        "cluster",
        "peers",
        "public_urls",
        "phone",
    ]
    box.stop()
    assert failures(box) == {}


def test_each_fault_in_a_home_is_found_with_its_cure(box):
    body, binary = os.urandom(2 << 20), {"Content-Type": "application/octet-stream"}
    box.http("PUT", box.pod + "big.bin", box.operator, body, binary)
    box.stop()
    next(box.home.blobs.iterdir()).write_bytes(b"rot")
    apsw.Connection(str(box.home.database)).execute("DELETE FROM activity WHERE seq = 1")
    box.home.config.write_text("[server]\nprot = 1")
    for path in (box.home.path, box.home.keys):
        path.chmod(0o755)
    found = failures(box)
    cures = {
        "config": "did you mean",
        "permissions": "chmod",
        "storage": "backup",
        "audit_chain": "entry 1",
    }
    assert found.keys() == cures.keys()
    assert all(cure in found[name] for name, cure in cures.items())


@long
def test_lost_settings_and_an_empty_secret_are_named_by_doctor_backup_and_the_log(
    start_box, tmp_path
):
    box = start_box(process=True)
    box.call(AddAgent("plain"))
    for name in ("shout", "assistant"):
        box.call(AddAgent(name, AgentSettings(command=("cat",))))
    box.cli("secret", "set", "TOKEN", stdin="a value")
    assert failures(box) == {}
    box.home.config.write_text(box.home.config.read_text().partition("\n[agents.")[0])
    (box.home.secrets / "TOKEN").write_text("")
    backup = box.cli("backup", tmp_path / "backup", fails=True)
    box.restart()
    eventually(lambda: "set TOKEN" in box.output())
    for text in (failures(box)["config"], backup, box.output()):
        for lost in ("agents.shout", "agents.assistant", "set TOKEN"):
            assert lost in text


def test_a_home_that_lost_its_database_is_not_called_new(box):
    box.stop()
    box.home.database.unlink()
    found = findings(box)
    assert "agentbox repair" in found["storage"]["message"]
    assert "no box yet" not in str(found)


def test_a_clock_that_went_back_is_found(tmp_path, skip_ahead):
    skip_ahead(3600)
    (box := ThreadedBox(tmp_path / "home")).start().stop()
    assert "time sync" in failures(box)["clock"]


@pytest.mark.parametrize(("ours", "cause"), [(False, "another relay"), (True, "Upgrade header")])
def test_a_public_url_must_lead_to_this_box_and_carry_websockets(start_box, ours, cause):
    with serving(lambda _: (200, {"pubkey": box.operator.pubkey if ours else "a" * 64})) as proxy:
        box = start_box(f'[server]\npublic_urls = ["{proxy.url}"]')
        assert cause in failures(box)["public_urls"]
