import json
import re
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from agentbox.api import payments as api
from agentbox.api.governance import ListApprovals
from agentbox.api.harness import KernelExec
from agentbox.config.file import load, set_value
from agentbox.config.payments import ConsumerSettings
from agentbox.errors import Invalid
from tests.payments.support import held, selling, spent
from tests.support.box import AGENTBOX
from tests.support.long import long


@long
def test_the_commands_credit_fetch_approve_and_report(buyer, seller):
    assert seller.cli("ledger", "credit", "buyer", 100) == "100 sats\n"
    posted = buyer.cli("fetch", f"{seller.url}/maps", "-d", "-", "-H", "Accept: a/b", stdin="x")
    assert json.loads(posted)["answer"] == 1

    dear = ("fetch", f"{seller.url}/dear", "--key", "k1", "--wait", "0")
    assert "--key k1" in buyer.cli(*dear, fails=True)
    buyer.cli("approve", buyer.call(ListApprovals()).approvals[0].code)
    assert buyer.cli_json(*dear)["receipt"]["outcome"] == "paid"
    denial = buyer.cli("fetch", f"{seller.url}/luxury", "--agent", "assistant", fails=True)
    assert "max_sats_per_call" in denial

    assert re.search(r"assistant +101 sats +denied", buyer.cli("receipts"))
    assert f"72 to {seller.url}" in buyer.cli("budget")
    assert seller.cli_json("ledger", "balance", buyer.operator.pubkey.upper())["balance_sats"] == 28


def test_a_cell_pays_through_its_box_object(buyer, seller):
    code = f"r = box.pay_fetch('{seller.url}/maps', key='k1')\nprint(r['status'], r['text'])"
    cell = buyer.call(KernelExec(code), buyer.agent())
    assert cell.stdout.startswith('200 {"answer": 1'), cell
    assert held(seller, buyer.agent()) == 488


@long
async def test_an_mcp_client_pays_and_is_told_to_reuse_its_key(buyer, seller):
    server = StdioServerParameters(
        command=AGENTBOX[0], args=[*AGENTBOX[1:], "mcp"], env=buyer.environment
    )
    async with Client(server) as client:
        (tool,) = (t for t in (await client.list_tools()).tools if t.name == "pay_fetch")
        for _ in range(2):
            result = await client.call_tool("pay_fetch", {"url": f"{seller.url}/maps", "key": "k1"})
    assert "SAME key" in tool.description
    assert json.loads(result.content[0].text)["receipt"]["outcome"] == "paid"
    assert spent(buyer) == 12


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        (selling("http://127.0.0.1:9", pods=1), "the box itself serves"),
        (selling("http://127.0.0.1:9", **{"": 1}), "plain path"),
        (selling("http://127.0.0.1:9", **{"a/../b": 1}), "plain path"),
        (selling("http://127.0.0.1:9", a=1, A=2), "twice"),
        (selling("localhost:9", a=1), "full URL"),
        (selling("http://127.0.0.1:9", a=-1), ">= 0"),
        (selling("http://127.0.0.1:9", a=1.5), "int"),
        ('[payments.consumer]\nallow_origins = ["maps.example"]', "full URL"),
        ("[payments.consumer]\nagent_daily_budget_sats = -1", "from 0 up"),
        ("[payments.consumer]\nmax_sats = 1", "max_sats_per_call"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cause(tmp_path, config, complaint):
    (path := tmp_path / "agentbox.toml").write_text(config)
    with pytest.raises(Invalid, match=complaint):
        load(path)


def test_routes_can_be_set_as_typed_or_appended_to_the_first_file(tmp_path):
    path, route = tmp_path / "agentbox.toml", '[{path="%s", upstream="http://a", price_sats=5}]'
    set_value(path, "payments.consumer.enabled", "true")
    path.write_text((first := path.read_text()) + selling("http://a", **{"Weather/*": 5}))
    assert load(path).payments.routes[0].path == "/Weather"
    path.write_text(first)
    with pytest.raises(Invalid, match="itself serves"):
        set_value(path, "payments.routes", route % "/v1")
    set_value(path, "payments.routes", route % "weather/")
    assert load(path).payments.routes[0].path == "/weather"


def test_the_manual_names_every_setting_and_route():
    manual = (Path(__file__).parents[2] / "docs/payments.md").read_text()
    routes = [
        kind.route.path
        for kind in vars(api).values()
        if hasattr(kind, "route") and kind is not api.Operation
    ]
    assert [
        name for name in (*ConsumerSettings.__struct_fields__, *routes) if name not in manual
    ] == []
