"""Settings that are changed while the box runs."""

import json

import pytest
from msgspec.structs import fields
from websockets.exceptions import ConnectionClosed

from agentbox.api import memory, triggers
from agentbox.api.agents import Chat, ListAgents
from agentbox.api.harness import AciRunTests
from agentbox.api.payments import GetBudget
from agentbox.api.settings import ApplySettings
from agentbox.api.system import ListActivity
from agentbox.api.work_spaces import ListChecks
from agentbox.config import Settings, file, timing
from agentbox.config.schema import is_section, template
from agentbox.errors import AgentboxError, Invalid, NotFound
from agentbox.nostr.keys import SecretKey
from tests.agents.conftest import model as model
from tests.agents.files.support import send
from tests.agents.files.test_voice import silence
from tests.harness.support import Agent, with_sandbox
from tests.relay.client import Peer, make
from tests.support import blossom
from tests.support.box import eventually
from tests.support.http_server import serving
from tests.support.long import long
from tests.work.moving.support import run


def settings(section=Settings, table=""):
    for each in fields(section):
        if is_section(each.type):
            yield from settings(each.type, f"{table}.{each.name}".lstrip("."))
        else:
            yield table, each.name


def apply(box, key, value):
    """As `config set` does it."""
    file.set_value(box.home.config, key, str(value))
    assert box.call(ApplySettings()).need_restart == []


def test_each_setting_declares_once_when_it_applies():
    declared = [
        (table, name)
        for tables in (timing.AT_ONCE, timing.AT_START)
        for table, names in tables.items()
        for name in names.split()
    ]
    assert sorted(declared) == sorted(settings()), "see agentbox/config/timing.py"


def test_the_reference_marks_the_settings_that_need_a_restart():
    text = template().replace("\n## ", " ")
    assert "Needs a restart.\n# port = " in text
    assert text.count("Needs a restart.") == len(" ".join(timing.AT_START.values()).split())


def test_the_command_says_whether_a_change_applies_now(box):
    assert "It applies now." in run(box, "agentbox config set Payments.Consumer.enabled true")
    assert box.call(GetBudget()).enabled
    assert "Restart the box" in run(box, "agentbox config set server.max_strangers 99")
    assert "server.max_strangers" in run(box, "agentbox config apply")
    undone = json.loads(run(box, "agentbox config unset server.max_strangers --json"))
    assert undone["restart_needed"] is False


def test_a_setting_that_needs_a_restart_keeps_its_value_until_then(box):
    box.home.config.write_text("[phone]\napprovals_need_device = true\nmirror = true")
    assert box.call(ApplySettings()).need_restart == ["phone.approvals_need_device"]
    phone = box.parts.core.settings.phone
    assert (phone.approvals_need_device, phone.mirror) == (False, True)


def test_a_bad_or_missing_file_changes_nothing(start_box):
    box = start_box("[payments.consumer]\nenabled = true")
    box.home.config.write_text("[payments.consumer]\nenabled = 3")
    with pytest.raises(Invalid, match="line 2"):
        box.call(ApplySettings())
    box.home.config.unlink()
    with pytest.raises(NotFound):
        box.call(ApplySettings())
    assert box.call(GetBudget()).enabled


def test_a_new_time_zone_moves_the_next_run_of_a_schedule(start_box):
    box = start_box('[operator]\ntime_zone = "UTC"')
    box.call(triggers.AddTrigger("assistant", "Wake up", cron="0 7 * * *"))
    apply(box, "operator.time_zone", "Asia/Tokyo")
    [trigger] = box.call(triggers.ListTriggers())
    assert trigger.next.endswith("07:00 JST")


def test_the_relay_opens_and_closes_and_then_cuts_off_the_strangers(box):
    stranger = SecretKey.generate()
    outside, member = Peer(box.relay), Peer(box.relay, box.operator)
    with outside.socket, member.socket:
        assert not outside.offer(make(stranger))[0]
        apply(box, "relay.write", "anyone")
        apply(box, "relay.read", "anyone")
        assert outside.offer(make(stranger))[0]
        assert len(outside.query({"kinds": [1]})) == 1
        apply(box, "relay.read", "members")
        with pytest.raises(ConnectionClosed):
            outside.about("nothing")
        assert len(member.query({"kinds": [1]})) == 1


def test_the_quotas_of_the_pod_and_of_shared_files_change(box):
    def statuses():
        put = box.http("PUT", f"{box.pod}a.txt", box.operator, "x" * 99, {"Content-Type": "a/b"})
        return put.is_success, blossom.offer(box, box.operator, b"x" * 99).is_success

    for quota, fits in [(10, False), (10**6, True)]:
        apply(box, "pod.quota_bytes", quota)
        apply(box, "blossom.quota_bytes", quota)
        assert statuses() == (fits, fits)


def test_a_new_alert_url_gets_the_next_notice(box):
    with serving(lambda _: (200, b"")) as service:
        apply(box, "phone.alert_url", f"{service.url}/mine")
        run(box, "agentbox notify Hello")
        assert eventually(lambda: service.requests)[0].path == "/mine"


def test_a_new_redaction_service_masks_the_next_write(box):
    with serving(lambda _: (200, {"text": "[PRIVATE]"})) as service:
        apply(box, "privacy_filter.url", service.url)
        box.call(memory.StoreMemory("k", "ann@example.org"), box.agent())
    assert box.call(memory.GetMemory("k"), box.agent()).value == "[PRIVATE]"


def test_a_check_and_an_agent_come_from_their_tables(box):
    apply(box, "work.checks.lint.command", '["ruff", "check"]')
    assert box.call(ListChecks())["lint"].command == ("ruff", "check")
    apply(box, "agents.shout.command", '["tr", "a-z", "A-Z"]')
    assert {each.name: each.runtime for each in box.call(ListAgents())}["shout"] == "command tr"


@long
def test_a_running_model_gets_web_search_a_transcript_and_new_instructions(start_box, model):
    box = start_box(model.config)

    def asked():
        box.call(Chat("assistant", "Hello"))
        return str(model.asked[-1])

    assert "web_search" not in asked()
    with serving(lambda _: (200, {"text": "Buy bolts."})) as service:
        apply(box, "web.search_url", service.url)
        assert "web_search" in asked()
        apply(box, "voice.transcription_endpoint", service.url)
        assert send(box, "", {"memo.wav": silence()}).transcript == "Buy bolts."
    apply(box, "agents.assistant.instructions", "Answer in Welsh.")
    assert "Answer in Welsh." in asked()


@long
def test_a_test_command_is_allowed_and_a_lesson_announced_once_they_are_set(box):
    agent = Agent(with_sandbox(box))
    with pytest.raises(AgentboxError, match="test_commands"):
        agent(AciRunTests("echo fine"))
    apply(box, "harness.test_commands", "echo")
    assert "fine" in str(agent(AciRunTests("echo fine")))

    apply(box, "linked_data.code_execution.enabled", "true")
    agent.cell("price = int('1,200')")
    agent.cell("price = int('1,200'.replace(',', ''))")
    events = f"/pods/{agent.key.pubkey}/events/code/"
    eventually(lambda: ".jsonld" in box.http("GET", events, agent.key).text)


@long
def test_applying_settings_leaves_alone_an_agent_that_a_command_has_set_up(box):
    box.cli("agent", "add", "a", "--command", "cat -u", "--no-check", "--instructions", "x\r\né ")
    box.cli("agent", "set", "a", "--no-check", "--daily-budget-usd", "3", "--network", "a.example")
    with serving(lambda _: (404, b"")) as server:
        box.cli("agent", "set", "a", "--mcp", server.url, "--mcp-name", "s", "--header", "X-A: b")
    box.call(ApplySettings())
    configured = [
        one for one in box.call(ListActivity(limit=1000)).events if "configure" in str(one)
    ]
    assert len(configured) == 3 + 1, "one for each command, and one that names the changed settings"
