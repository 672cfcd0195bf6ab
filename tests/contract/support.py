import json
import sys

from agentbox.api.access import CreateToken
from agentbox.api.slots import AddTenant
from agentbox.config.adapters import SLOTS
from agentbox.identity.secrets import Secrets
from tests.support.box import eventually

_PROGRAM = """
import sys, time
said = sys.stdin.read()
print("working", flush=True)
time.sleep(60 * ("hang" in said))
sys.exit(3) if "crash" in said else print("heard", said.split()[-1])
"""
AGENT = f"[agents.assistant]\ncommand = {json.dumps([sys.executable, '-c', _PROGRAM])}\n"


def config(**adapters):
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in adapters.items())
    return f'[federation]\nmode = "client"\n[adapters]\n{lines}'


def health(box):
    return box.http("GET", "/health").json()


def when_healthy(box):
    eventually(lambda: health(box)["status"] == "ok")
    return box


def start_tenant(start_box, back_end, slots=SLOTS, secrets=None, process=False, **adapters):
    """A new box that keeps these slots on the box `back_end`, or where `adapters` says."""
    external = dict.fromkeys(slots, "external")
    text = config(**external, **adapters, **({"external_url": back_end.url} if back_end else {}))
    box = start_box(text, process=process)
    for name, value in (secrets or {}).items():
        Secrets(box.home).set(name, value)
    if back_end:
        agents = ("assistant",) * ("orchestrator" in slots)
        back_end.call(AddTenant(box.operator.pubkey, tuple(slots), agents))
    return box.restart() if not process else box


def agent_token(box):
    return box.call(CreateToken("assistant")).token
