"""A cell, a command and whatever they leave running end with the token that began them."""

import http.client
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from agentbox.api.access import CreateToken, RevokeToken
from agentbox.api.console import EndSession, StartSession
from agentbox.api.harness import AciRunTests, KernelExec
from agentbox.client.blocking import Client
from agentbox.errors import Forbidden
from tests.support.box import eventually
from tests.support.long import long

HOUR = 3600
IGNORES_INTERRUPTS = """
import signal, time
signal.signal(signal.SIGINT, signal.SIG_IGN)
open("started", "w").close()
time.sleep(600)
"""
LEAVES_A_THREAD = "import threading, time; threading.Thread(target=time.sleep, args=[600]).start()"


@pytest.fixture(params=["revocation", "sign-out", "expiry"])
def holder(request, agent, skip_ahead):
    """A client with a token of the agent's, and a way to end that token."""
    box = agent.box
    session = box.call(StartSession()).token
    token = Client(box.url, session)(CreateToken("assistant", HOUR))
    endings = {
        "revocation": lambda: box.call(RevokeToken(token.id)),
        "sign-out": lambda: Client(box.url, session)(EndSession(session)),
        "expiry": lambda: skip_ahead(HOUR),
    }
    return Client(box.url, token.token), endings[request.param]


def assert_it_is_cut_off(agent, holder, operation):
    client, end_token = holder
    started = agent.workspace / "started"
    started.unlink(missing_ok=True)
    with ThreadPoolExecutor() as threads:
        call = threads.submit(client, operation)
        eventually(started.exists)
        end_token()
        with pytest.raises(Forbidden, match="has ended"):
            call.result(timeout=30)


def test_a_running_cell_ends_with_its_token_and_returns_nothing(agent, holder):
    assert_it_is_cut_off(agent, holder, KernelExec(IGNORES_INTERRUPTS, timeout_s=600))

    assert agent.value("'signal' in dir()") == "False"


@pytest.mark.parametrize("holder", ["revocation"], indirect=True)
@long
def test_a_running_command_ends_with_its_token(agent, holder):
    (agent.workspace / "test_endless.py").write_text(IGNORES_INTERRUPTS)

    assert_it_is_cut_off(agent, holder, AciRunTests("pytest test_endless.py", timeout_s=600))

    def still_runs():
        found = psutil.process_iter(["cmdline", "cwd"])
        ours = [one.info for one in found if one.info["cwd"] == str(agent.workspace)]
        return any("test_endless.py" in (one["cmdline"] or ()) for one in ours)

    eventually(lambda: not still_runs())


@pytest.mark.parametrize("holder", ["revocation"], indirect=True)
def test_what_a_finished_cell_left_running_ends_even_after_another_callers_cell(agent, holder):
    client, end_token = holder
    client(KernelExec(LEAVES_A_THREAD, session="shared"))
    assert agent.value("'threading' in dir()", session="shared") == "True"
    agent.cell("kept = 1", session="apart")

    end_token()

    assert agent.value("'threading' in dir()", session="shared") == "False"
    assert agent.value("kept", session="apart") == "1"


def test_a_token_that_ends_while_the_body_is_on_its_way_is_refused(agent, monkeypatch):
    box = agent.box
    token = box.call(CreateToken("assistant"))
    admitted = []
    monkeypatch.setattr(box.parts.core.auth, "on_proof", lambda _, key: admitted.append(key))
    path, body = KernelExec("1").to_http()
    connection = http.client.HTTPConnection(box.url.removeprefix("http://"))
    headers = {"Authorization": f"Bearer {token.token}", "Content-Length": str(len(body))}
    connection.request("POST", path, body[:1], headers)
    eventually(lambda: admitted)

    box.call(RevokeToken(token.id))
    connection.send(body[1:])

    assert connection.getresponse().status == 401
    connection.close()
