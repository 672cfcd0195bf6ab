import contextlib
import hashlib
import zipfile
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from agentbox.api import harness as api
from agentbox.api.pod import CreateMandate
from agentbox.api.system import CheckAuditChain, GetStatus, ListActivity
from agentbox.errors import Forbidden, NotFound
from agentbox.harness.kernels import session
from tests.harness.support import API_KEY
from tests.support.box import eventually
from tests.support.long import long


def test_variables_last_between_cells_and_stay_with_their_agent(agent, other):
    assert agent.value("answer = 6 * 7") is None
    assert agent.value("answer") == "42"
    assert agent.value("_ + 1") == "43"
    assert other.cell("answer").exception.type == "NameError"


def test_a_cell_gives_all_its_output_in_order(agent):
    result = agent.cell("""
        import os, sys
        print("one")
        !echo two
        os.write(1, b"three \\xff\\n")
        print("é", end="", file=sys.stderr)
        {"a": 1}
    """)
    assert (result.stdout, result.stderr) == ("one\ntwo\nthree \ufffd\n", "é")
    assert (result.result, result.outcome) == ("{'a': 1}", "ok")


@pytest.mark.parametrize(
    ("code", "stdout", "result"),
    [
        ("1 + 1;", "", None),
        ("\ufeffx = 1\r\nx\r\n", "", "1"),
        ("", "", None),
        ("lines = !echo hi\nlines[0]", "", "'hi'"),
        ("%%bash\necho hi", "hi\n", None),
        ("display([1]); '\\ud800'", "[1]\n", "'\\ud800'"),
        ("import asyncio\nawait asyncio.sleep(0, 'top')", "", "'top'"),
        ("import asyncio\nasyncio.run(asyncio.sleep(0, 'own'))", "", "'own'"),
        ("import os\nif os.fork(): os.wait()\n'once'", "", "'once'"),
    ],
)
def test_cells_are_ipython(agent, code, stdout, result):
    cell = agent(api.KernelExec(code))
    assert (cell.exception, cell.stdout, cell.result) == (None, stdout, result)


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("def f(:", "SyntaxError"),
        ("  a\n b\nc d", "IndentationError"),
        ("%no_such_magic", "UsageError"),
        ("input()", "EOFError"),
        ("exit()", "SystemExit"),
        ("def f(): f()\nf()", "RecursionError"),
    ],
)
def test_an_error_is_reported_and_the_kernel_goes_on(agent, code, kind):
    result = agent(api.KernelExec(code))
    assert (result.exception.type, result.outcome) == (kind, "exception")
    assert result.state_survived


def test_a_traceback_shows_the_cells_lines_and_nothing_of_ours(agent):
    error = agent.cell("def half(n):\n    return n / 0\nhalf(1)").exception
    assert (error.type, error.message) == ("ZeroDivisionError", "division by zero")
    assert "    return n / 0" in error.traceback
    assert sum(line.startswith("  File") for line in error.traceback) == 2


@long
def test_a_plot_comes_back_as_an_image(agent):
    result = agent.cell("import matplotlib.pyplot as plt\nplt.plot([1, 4, 9]);", timeout_s=100)
    (image,) = result.images
    assert (image.mime_type, image.data[:4]) == ("image/png", b"\x89PNG")
    assert agent.cell("1").images == []


def test_long_output_keeps_its_start_and_end(agent):
    result = agent.cell("print('start', 'x' * 20_000_000, 'end'); 'y' * 1_000_000")
    assert result.stdout.startswith("start") and result.stdout.endswith("end\n")
    assert max(len(result.stdout), len(result.result)) < 40_000


def test_late_output_stays_with_its_own_cell(agent):
    first = agent.cell("""
        import asyncio, subprocess, threading
        go = threading.Event()
        thread = threading.Thread(target=lambda: go.wait() and print("thread"))
        thread.start()
        process = subprocess.Popen("read x; echo process", shell=True, stdin=subprocess.PIPE)
        async def later():
            await ready.wait()
            print("task")
        ready = asyncio.Event()
        task = asyncio.create_task(later())
        await asyncio.sleep(0)
    """)
    second = agent.cell("""
        go.set(); thread.join(); process.communicate(b"\\n"); ready.set(); await task
        print("mine")
    """)
    assert second.stdout == "mine\n"
    assert second.late_output == [api.LateOutput(first.cell_id, "thread\nprocess\ntask\n", "")]


@pytest.mark.parametrize(
    "wait", ["while True: pass", "time.sleep(60)", "await go.wait(); kept = 'spoiled'"]
)
def test_a_timeout_interrupts_first_and_the_state_survives(agent, wait):
    agent.value("import asyncio, time; kept = 1; go = asyncio.Event()")
    result = agent.cell(f"print('began')\n{wait}", timeout_s=0.3)
    assert (result.outcome, result.state_survived, result.stdout) == ("timeout", True, "began\n")
    assert "variables remain" in result.exception.message
    assert agent.value("go.set(); await asyncio.sleep(0.01); kept") == "1"


def test_a_cell_that_ignores_the_interrupt_is_killed_and_says_so(agent, monkeypatch):
    monkeypatch.setattr(session, "INTERRUPT_AGAIN_SECONDS", 0.1)
    monkeypatch.setattr(session, "KILL_SECONDS", 0.2)
    agent.value("import signal, time; kept = 1")
    result = agent.cell("signal.signal(2, signal.SIG_IGN); print(1); time.sleep(60)", timeout_s=0.3)
    assert (result.outcome, result.state_survived, result.stdout) == ("timeout", False, "1\n")
    assert "variables are lost" in result.exception.message
    after = agent.cell("kept")
    assert (after.cell_id, after.exception.type) == (1, "NameError")


@pytest.mark.parametrize(
    ("stop", "outcome"), [(api.KernelInterrupt(), "interrupt"), (api.KernelReset(), "exception")]
)
def test_a_running_cell_can_be_interrupted_or_reset(agent, stop, outcome):
    assert agent(api.KernelInterrupt()) == api.Done(ok=False)
    flag = agent.workspace / outcome
    with ThreadPoolExecutor() as pool:
        running = pool.submit(agent.cell, f"import time; open({outcome!r}, 'w'); time.sleep(60)")
        eventually(flag.exists)
        assert agent(stop).ok
    assert running.result().outcome == outcome
    assert running.result().state_survived == (outcome == "interrupt")
    assert agent.value("1") == "1"


def test_cells_sent_at_once_each_get_their_own_answer(agent):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda n: agent.cell(f"print({n}); {n}"), range(40)))
    assert [(r.stdout, r.result) for r in results] == [(f"{n}\n", f"{n}") for n in range(40)]


def test_variables_can_be_listed_and_inspected_in_separate_sessions(agent):
    assert agent(api.KernelListVars("side")).vars == []
    agent.value("numbers = list(range(10**5))", session="side")
    (variable,) = agent(api.KernelListVars("side")).vars
    assert variable == api.Variable("numbers", "list", "[0, 1, 2, 3, 4, 5, ...]")
    assert "Append object" in agent(api.KernelInspect("numbers.append", "side")).doc
    with pytest.raises(NotFound, match="nothing named 'numbers'"):
        agent(api.KernelInspect("numbers"))


def test_every_cell_leaves_a_masked_trace_and_an_activity(agent, other):
    code = f"print('key', {API_KEY!r}); raise ValueError({API_KEY!r})"
    result, owner = agent.cell(code), f"did:nostr:{agent.key.pubkey}"
    assert API_KEY in result.stdout

    trace = agent(api.GetTrace(result.trace_urn))
    assert (trace.stdout_short, trace.exception_short) == ("key [SECRET]\n", "ValueError: [SECRET]")
    assert (trace.owner_did, trace.outcome) == (owner, "exception")
    assert trace.code_hash == hashlib.sha256(code.encode()).hexdigest()[:16]
    activity = agent.box.call(ListActivity(limit=1)).events[0]["payload"]
    assert (activity["action_verb"], activity["owner_did"]) == ("exec", owner)
    assert (activity["object_urn"], activity["evidence"]) == (trace.session_urn, [trace.trace_urn])
    assert agent.box.call(CheckAuditChain()).ok

    found = agent.box.http("GET", f"/v1/uri/{trace.trace_urn}", agent.box.operator)
    assert agent.box.http("GET", found.headers["Location"], agent.box.operator).status_code == 200
    with pytest.raises(NotFound):
        other(api.GetTrace(result.trace_urn))


def test_a_cell_reaches_the_pod_with_its_agents_rights_and_no_more(agent, other):
    box = agent.box
    box.call(CreateMandate(agent=agent.key.pubkey, container="/cells/"))
    assert (
        agent.value("box.pod.write('/cells/a b.json', {'n': 1})") == f"'{box.pod}cells/a%20b.json'"
    )
    assert box.http("GET", box.pod + "cells/a%20b.json", box.operator).json() == {"n": 1}
    assert (
        agent.value("""
        box.pod.write('cells/t.txt', 'é'); box.pod.write('/cells/b', b'\\0' * 3_000_000)
        found = box.pod.read('/cells/t.txt'), len(box.pod.read('/cells/b'))
        box.pod.delete('/cells/b'); box.pod.delete('/cells/t.txt')
        *found, box.pod.read(*box.pod.list('/cells'))
    """)
        == "('é', 3000000, {'n': 1})"
    )
    assert agent.cell("box.pod.write('/private/x.txt', 'x')").exception.type == "Forbidden"
    assert other.cell("box.pod.read('/cells/a b.json')").exception.type == "Forbidden"
    assert (
        "privacy filter" in agent.cell(f"box.pod.write('/cells/k', {API_KEY!r})").exception.message
    )


def test_a_cell_reaches_memory_even_from_threads(agent):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        list(ThreadPoolExecutor(4).map(lambda n: box.memory.store(f"k{n}", {"n": n}), range(20)))
        box.memory.get("k7")["value"], box.memory.search("k12", limit=1)["results"][0]["key"]
    """
    assert agent.value(code) == "({'n': 7}, 'k12')"
    assert "Expected `str`" in agent.cell("box.memory.store(1, 2)").exception.message
    assert "box.memory.store(key, value, namespace)" in agent.cell("print(box)").stdout


def test_a_member_may_not_run_code(shared_box):
    with pytest.raises(Forbidden):
        shared_box.call(api.KernelExec("1"), shared_box.member())


@long
def test_a_spare_is_warm_once_kernels_are_in_use_and_all_end_when_idle(new_agent):
    agent = new_agent("idle_timeout_s = 1")

    def kernels():
        found = []
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if process.cwd() == str(agent.workspace) and process.name().startswith("python"):
                    found.append(process)
        return len(found)

    assert kernels() == 0
    agent.value("kept = 1")
    eventually(lambda: agent.value("kept") and kernels() == 2)
    eventually(lambda: kernels() == 0)
    assert agent.cell("1").cell_id == 1


@long
def test_only_packages_among_the_operators_wheels_are_installed(agent, new_agent, tmp_path):
    assert "harness.wheelhouse" in agent(api.KernelInstallPkg("tiny-lib")).error
    (wheels := tmp_path / "wheels").mkdir()
    with zipfile.ZipFile(wheels / "tiny_lib-1.2-py3-none-any.whl", "w") as wheel:
        info = "tiny_lib-1.2.dist-info"
        wheel.writestr("tiny_lib.py", "SIZE = 'tiny'")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: tiny-lib\nVersion: 1.2\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    agent = new_agent(f'wheelhouse = "{wheels}"')
    assert agent.cell("import tiny_lib").exception.type == "ModuleNotFoundError"
    assert agent(api.KernelInstallPkg("Tiny.Lib")) == api.Installed(True, "1.2", None)
    assert agent.value("import tiny_lib; tiny_lib.SIZE") == "'tiny'"
    assert "No matching distribution" in agent(api.KernelInstallPkg("absent")).error


def test_running_unconfined_is_a_choice_that_status_and_results_show(new_agent):
    agent = new_agent('sandbox = "none"')
    assert "unconfined" in agent.cell("1").sandbox
    assert "unconfined" in agent(GetStatus()).sandbox
