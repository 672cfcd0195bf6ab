import json

import pytest

from agentbox.agents.usage.budget import OverBudget
from agentbox.agents.usage.meter import Meter, Spender
from agentbox.agents.usage.prices import charge_for_reply
from agentbox.api.usage import ListUsage
from tests.support.phone import Phone


def stream(*events):
    return "".join(f"event: x\r\ndata: {json.dumps(event)}\r\n\r\n" for event in events).encode()


CLAUDE = {"input_tokens": 600, "cache_read_input_tokens": 400, "output_tokens": 1}
CHAT = {
    "prompt_tokens": 1000,
    "completion_tokens": 100,
    "prompt_tokens_details": {"cached_tokens": 400},
}
RESPONSES = {
    "input_tokens": 1000,
    "output_tokens": 100,
    "input_tokens_details": {"cached_tokens": 400},
}
GEMINI = {
    "modelVersion": "gemini-2.5-flash",
    "usageMetadata": {
        "promptTokenCount": 1000,
        "cachedContentTokenCount": 400,
        "candidatesTokenCount": 60,
        "thoughtsTokenCount": 40,
    },
}
REPLIES = {
    "Anthropic": (
        "anthropic",
        stream(
            {"message": {"model": "claude-sonnet-4-5", "usage": CLAUDE}},
            {"usage": {"input_tokens": None, "output_tokens": 100}},
        ),
        0.00342,
    ),
    "chat": ("openai", stream({"model": "gpt-5", "usage": CHAT}) + b"data: [DONE]\n\n", 0.0018),
    "whole": ("openai", json.dumps({"model": "gpt-5", "usage": CHAT}, indent=1).encode(), 0.0018),
    "Responses": ("openai", stream({"response": {"model": "gpt-5", "usage": RESPONSES}}), 0.0018),
    "Gemini": ("google", stream(GEMINI, GEMINI), 0.000442),
    "Gemini's list": ("google", json.dumps([GEMINI]).encode(), 0.000442),
}


@pytest.mark.parametrize("api", REPLIES)
def test_tokens_and_cost_are_read_from_each_providers_reply(api):
    provider, reply, cost = REPLIES[api]
    charge = charge_for_reply(provider, "unknown", 0, reply)
    assert (charge.input_tokens, charge.cached_tokens, charge.output_tokens) == (1000, 400, 100)
    assert charge.cost_usd == pytest.approx(cost)


@pytest.mark.parametrize(
    "reply", [b"", b"data: {", b"[1]", stream({"usage": {"prompt_tokens": "x"}}, {"usage": 1})]
)
def test_a_reply_with_no_counts_is_estimated(reply):
    assert charge_for_reply("openai", "gpt-5", 4000, reply).input_tokens == 1000


def meter_of(box):
    return next(part for part in box.parts.parts if isinstance(part, Meter))


def test_an_unpriced_model_spends_the_unattended_budget_and_the_operator_hears_once(start_box):
    box = start_box()
    phone = Phone(box)
    reply = stream({"model": "homemade", "usage": CHAT | {"prompt_tokens": 6_000_000}})
    box.inside(meter_of(box).record_reply(Spender("assistant"), reply, provider=None))
    for _ in range(2):
        with pytest.raises(OverBudget, match="--unattended-budget-usd"):
            box.inside(meter_of(box).check(Spender("assistant")))
        box.inside(meter_of(box).check(Spender("assistant", attended=True)))
        box.restart()
    phone.connect().ask("/help")
    assert sum("daily budget of $5" in message.content for message in phone.everything()) == 1
    [row] = box.call(ListUsage())
    assert (row.model, row.input_tokens, row.cost_usd) == ("homemade", 6_000_000, None)


def test_usage_is_listed_by_day_or_by_turn(start_box):
    box = start_box()
    for turn in "aab":
        spender = Spender("assistant", turn)
        box.inside(meter_of(box).record_reply(spender, REPLIES["chat"][1], provider="openai"))
    [row] = box.cli_json("usage")
    assert (row["agent"], row["output_tokens"], row["cost_usd"]) == ("assistant", 300, 0.0054)
    by_turn = box.call(ListUsage(by_turn=True))
    assert [(row.turn, row.input_tokens) for row in by_turn] == [("a", 2000), ("b", 1000)]
    assert "$0.0036" in box.cli("usage", "--by-turn", "--agent", "assistant")
