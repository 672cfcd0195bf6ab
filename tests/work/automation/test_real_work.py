"""One box in every role, on a real repository."""

import json
import os
import subprocess
import sys

import pytest

from agentbox.api import work as api
from agentbox.api.agents import AddAgent, AllowCaller, ListRuns
from agentbox.api.governance import DecideApproval, ListApprovals
from agentbox.api.harness import KernelExec
from agentbox.api.payments import GetBalance
from agentbox.api.system import Resume
from agentbox.api.work_evidence import GetTrust
from agentbox.api.work_spaces import SetCheck, SetSpace
from agentbox.config.agents import AgentSettings
from agentbox.config.work import CheckSettings
from agentbox.errors import Conflict, Forbidden
from agentbox.sandbox.launcher import python_module
from tests.support.box import eventually
from tests.support.http_server import serving
from tests.support.long import long
from tests.work.support import (
    CHEAT,
    FIXED,
    QUICK_CHECK,
    RIGHT,
    WRONG,
    download,
    git,
    hand_in,
    manual,
    post_repo,
    scripted,
    steps,
    until,
    upload,
)


def approval(box):
    return eventually(lambda: box.call(ListApprovals()).approvals)[0]


@long
def test_a_patch_brings_home_new_moved_binary_and_executable_files(box, repo):
    (repo / "notes.txt").write_bytes(b"one\r\n")
    (repo / ".gitattributes").write_text("* text=auto\n")
    (repo / "é old.txt").write_text("old")
    git(repo, "add", ".")
    (repo / "untracked.env").write_text("stays at home")
    changes = """
import os, subprocess
assert not os.path.exists('untracked.env')
open('notes.txt', 'ab').write(b'two\\r\\n'); open('logo.bin', 'wb').write(bytes(range(256)))
os.rename('é old.txt', 'new.txt'); os.chmod('dates.py', 0o755)
open(os.path.expanduser('~/.login'), 'w').write('private'); import dates
subprocess.run(['git', 'commit', '-qam', 'Mine'], check=True)
"""
    scripted(box, "coder", RIGHT + changes)
    task = post_repo(box, repo)
    until(box, task, "accepted")

    assert "Applied" in box.cli("task", "apply", task, "--repo", repo)
    assert {path.name for path in repo.iterdir()} == {
        *(".git", ".gitattributes", "dates.py", "logo.bin", "new.txt", "notes.txt", "tests"),
        "untracked.env",
    }
    assert (repo / "dates.py").read_text() == FIXED and os.access(repo / "dates.py", os.X_OK)
    assert (repo / "notes.txt").read_bytes() == b"one\r\ntwo\r\n"
    assert (repo / "logo.bin").read_bytes() == bytes(range(256))

    assert "already have it" in box.cli("task", "apply", task, "--repo", repo)
    (repo / "dates.py").write_text("changed meanwhile")
    assert "nothing was changed" in box.cli("task", "apply", task, "--repo", repo, fails=True)


@long
def test_nothing_that_a_repository_configures_runs_outside_the_sandbox(box, repo, tmp_path):
    trap = f"touch {tmp_path / 'escaped'}"
    arm = (
        "import subprocess\n"
        "for key in ('core.fsmonitor', 'filter.x.clean', 'filter.x.smudge', 'diff.external'):\n"
        f"    subprocess.run(['git', 'config', key, {trap!r}], check=True)\n"
        "open('.gitattributes', 'w').write('* filter=x')\n"
    )
    scripted(box, "coder", arm + RIGHT)
    subprocess.run([sys.executable, "-c", arm], cwd=repo, check=True)
    task = post_repo(box, repo)
    (repo / ".gitattributes").unlink()

    until(box, task, "accepted")
    assert "Applied" in box.cli("task", "apply", task, "--repo", repo)
    assert not (tmp_path / "escaped").exists()


@long
def test_running_out_of_attempts_never_accepts_and_counts_against_the_worker(box, repo):
    read_the_log = "assert 'AssertionError' in open('.agentbox/quick.log').read()\n"
    coder = scripted(box, "coder", WRONG, read_the_log + CHEAT)
    task = post_repo(box, repo, attempts=2, reward_sats=5)

    found = until(box, task, "exhausted", step="stamp")
    assert len(steps(found, "verification")) == 2
    assert not (found.accepted or found.paid)
    trust = box.call(GetTrust(coder.pubkey, "python"))
    assert (trust.score, trust.verified, trust.failed) == (0, 0, 1)
    assert "no accepted patch" in box.cli("task", "apply", task, fails=True)


@pytest.mark.parametrize("script", ["print('All tests pass.')", RIGHT + "; exit(1)"])
@long
def test_neither_final_text_nor_a_broken_run_completes_a_task(box, repo, script):
    scripted(box, "coder", script)
    found = until(box, post_repo(box, repo), "open", step="result")

    assert "gave up" in steps(found, "result")[0].text and not found.completed
    assert found.waiting_for == ["a decision by operator"]


@long
def test_a_woken_agents_tools_work_in_the_tasks_workspace(box, repo):
    tools = f"""
import json, subprocess
def use(name, **given):
    command = {python_module("agentbox", "tool")!r}
    return json.loads(subprocess.check_output([*command, name, json.dumps(given)]))
assert 'def parse' in repr(use('aci_view_file', path='dates.py'))
use('kernel_exec', code={RIGHT!r})
use('work_act', view=use('work_view')['id'], act='complete', text='By tool')
"""
    scripted(box, "coder", tools)
    found = until(box, post_repo(box, repo), "accepted")

    assert "By tool" in steps(found, "result")[0].text
    eventually(lambda: not list(box.home.workspaces.glob("*@*")))
    assert not list(box.home.workspaces.glob("coder/*"))


@long
def test_a_models_kernel_and_aci_tools_work_in_the_tasks_workspace(box, repo):
    def model(request):
        if not request.body:  # The box asks for the model's window.
            return 404, {}
        name, given = next(calls, (None, None))
        call = {"id": "1", "function": {"name": name, "arguments": json.dumps(given)}}
        return 200, {
            "choices": [{"message": {"tool_calls": [call]} if name else {"content": "All\ndone"}}]
        }

    edit = {"path": "dates.py", "start_line": 2, "end_line": 2, "replacement": FIXED.split("\n")[1]}
    cell = {"code": "open('NEWS', 'w').write(str(len(open('dates.py').read())))"}
    calls = iter([("aci_edit_file", edit), ("kernel_exec", cell)])
    with serving(model) as server:
        box.call(AddAgent("coder", AgentSettings(endpoint=server.url, model="scripted")))
        box.call(KernelExec("usual = 1"), box.agent("coder"))
        found = until(box, post_repo(box, repo), "accepted")
        patch = download(box, found.patch)

    assert steps(found, "result")[0].text.endswith(': "All done"')  # With no log of its tools.
    assert b"+++ b/NEWS" in patch and b"+++ b/dates.py" in patch
    assert box.call(KernelExec("usual"), box.agent("coder")).result == "1"


def test_cancelling_a_task_stops_its_agent(box, repo):
    scripted(box, "coder", "import time; time.sleep(100)")
    task = post_repo(box, repo)
    eventually(lambda: box.call(ListRuns()).count)
    box.call(api.DecideTask(task, "cancel"))

    eventually(lambda: not box.call(ListRuns()).count)
    assert steps(until(box, task, "cancelled"), "result") == []


@long
def test_work_that_a_restart_cut_short_is_done_afresh(box, repo, tmp_path):
    (signs := tmp_path / "signs").mkdir()
    wait = f"import os, time\nwhile not os.listdir({str(signs)!r}): time.sleep(0.01)\n"
    scripted(box, "coder", "open('litter', 'x')\n" + wait + RIGHT, read_paths=(str(signs),))
    task = post_repo(box, repo)
    eventually(lambda: list(box.home.workspaces.glob("*/litter")))
    box.stop()
    (signs / "go").touch()

    assert until(box.start(), task, "accepted").attempt == 1


@long
def test_a_restored_box_wakes_nobody_and_pays_nothing_until_it_is_resumed(box, repo):
    scripted(box, "coder", RIGHT)
    poem = hand_in(box, manual(box, "poet"), reward_sats=7)
    box.stop()
    box.home.hold.touch()
    box.start().call(api.DecideTask(poem, "accept"))
    task = post_repo(box, repo, offer=False)
    box.call(api.AssignTask(task, "coder"))
    assert not until(box, poem, waiting="agentbox resume").paid
    assert box.call(ListRuns()).count == 0 and not list(box.home.workspaces.glob("*@*"))

    box.call(Resume())
    assert until(box, task, "accepted") and until(box, poem, step="settlement")


@long
def test_one_agent_wakes_another_only_where_the_operator_allows_it(box):
    def delegate():
        return box.call(api.PostTask("Help me", workers=("coder",)), box.agent()).id

    scripted(box, "coder", "open('help', 'w')")
    unwanted = delegate()
    until(box, box.call(api.PostTask("Mine", offer=True)).id, "completed")
    box.call(AllowCaller("coder", box.agent().pubkey))

    assert until(box, delegate(), "completed")
    assert until(box, unwanted).waiting_for == ["a bid from coder"]


@long
def test_a_check_that_cannot_run_is_inconclusive_until_its_operator_mends_it(box, repo, tmp_path):
    scripted(box, "coder", RIGHT)
    box.call(SetCheck("suite", CheckSettings(command=("run-suite",))))
    task = post_repo(box, repo, checks=("suite",))
    found = until(box, task, "completed", step="verification")
    assert "inconclusive" in found.steps[-1].text and "--env" in found.steps[-1].text
    with pytest.raises(Forbidden, match="has not passed"):
        box.call(api.DecideTask(task, "accept"))

    (program := tmp_path / "env/bin/run-suite").parent.mkdir(parents=True)
    program.write_text(
        f"#!/bin/sh\n! touch {program}.new && ! ls {box.home.keys} && grep -q 'day, month' dates.py"
    )
    program.chmod(0o755)
    box.cli("task", "check", "suite", "--env", tmp_path / "env")
    box.call(api.RetryTask(task))
    assert until(box, task, "accepted").verified
    assert "run-suite" in box.home.config.read_text()


@long
def test_nobody_verifies_their_own_work_by_default(box, repo):
    scripted(box, "coder", RIGHT)
    box.call(SetSpace("default", verifier="coder"))
    found = until(box, post_repo(box, repo), "completed")

    assert found.waiting_for == ["a decision by operator"]


def test_a_human_approves_through_the_gate_and_a_refusal_sends_the_work_back(box):
    worker = manual(box, "poet")
    task = hand_in(box, worker, human_approval=True, reward_sats=7)
    with pytest.raises(Conflict, match="agentbox approvals"):
        box.call(api.DecideTask(task, "accept"))
    box.call(DecideApproval(approval(box).code, "reject", "It must rhyme"))
    assert "It must rhyme" in steps(until(box, task, "assigned"), "decision")[0].text

    box.call(api.SubmitResult(task, artifacts=(upload(box, b"Roses, noses", key=worker),)), worker)
    asked = approval(box)
    box.restart()
    box.call(DecideApproval(asked.code, "approve"))
    found = until(box, task, "accepted", step="settlement")
    assert "with a human's approval" in steps(found, "decision")[1].text
    assert (found.standing, steps(found, "stamp")) == ("accepted, unverified", [])


def test_cancelling_a_task_withdraws_its_request_for_approval(box):
    task = hand_in(box, manual(box, "poet"), human_approval=True)
    approval(box)
    box.call(api.DecideTask(task, "cancel"))

    eventually(lambda: not box.call(ListApprovals()).approvals)


def test_a_reward_waits_while_spending_is_off_and_is_then_paid_once(start_box):
    box = start_box(QUICK_CHECK)
    worker = manual(box, "poet")
    box.call(api.DecideTask(task := hand_in(box, worker, reward_sats=7), "accept"))
    assert not until(box, task, "accepted", waiting="task retry").paid

    box.cli("config", "set", "payments.consumer.enabled", "true")
    box.restart().call(api.RetryTask(task))
    assert until(box, task, step="settlement").paid
    for again in (api.RetryTask(task), api.DecideTask(task, "accept")):
        with pytest.raises(Conflict):
            box.call(again)
    assert box.restart().call(GetBalance(key=worker.pubkey)).balance_sats == 7


def test_closing_earns_no_stamp_and_no_payment(box):
    task = hand_in(box, manual(box, "poet"), reward_sats=7)
    found = box.call(api.DecideTask(task, "close"))

    assert (found.standing, found.paid, found.waiting_for) == ("closed, unverified", False, [])


@long
def test_a_worker_that_prints_nothing_still_hands_in_its_patch(box, repo):
    scripted(box, "coder", f"{RIGHT}; sys.exit()")
    until(box, post_repo(box, repo), "accepted")
