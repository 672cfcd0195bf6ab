"""The operator chooses between a key and a subscription, and sees which is used."""

import json

from agentbox.api.agents import AddAgent, Chat, ListAgents
from agentbox.config.agents import AgentSettings
from agentbox.identity.secrets import Secrets
from tests.support.long import long

KEY, SIGN_IN = "not-a-real-key-0123", "not-a-real-sign-in-0123"


def shown(box):
    return next(agent for agent in box.call(ListAgents()) if agent.name == "coder").credential


def refusal(box, **settings):
    box.call(AddAgent("coder", AgentSettings(**settings), replace=True))
    return box.call(Chat("coder", "hello")).text


def test_a_subscription_comes_before_a_key_unless_the_key_is_chosen(box, start):
    both = {"ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_OAUTH_TOKEN": SIGN_IN}
    assert both.keys() & start(both, preset="claude-code") == {"CLAUDE_CODE_OAUTH_TOKEN"}
    assert "Claude subscription" in box.cli("agent", "list")

    box.cli("agent", "set", "coder", "--credential", "key", "--no-check")
    assert shown(box) == "ANTHROPIC_API_KEY, billed by the token"


def test_a_key_that_is_only_in_the_environment_is_not_used_until_chosen(box, start, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    answer = refusal(box, preset="claude-code")
    assert "`claude setup-token`" in answer
    assert "`agentbox agent set coder --credential key`" in answer
    assert shown(box) == "not signed in"
    assert KEY not in str(start({}, preset="claude-code", credential="key"))


def test_a_chosen_subscription_never_falls_back_on_a_key(box):
    Secrets(box.home).set("ANTHROPIC_API_KEY", KEY)
    chosen = {"preset": "claude-code", "credential": "subscription"}
    assert "`claude setup-token`" in refusal(box, **chosen)
    assert "would replace its subscription" in refusal(box, **chosen, env=("ANTHROPIC_API_KEY",))
    assert "goose has no subscription" in refusal(
        box, preset="goose", model="anthropic/m", credential="subscription"
    )


@long
def test_a_subscription_that_is_stored_later_applies_from_the_next_turn(box, start):
    start({"ANTHROPIC_API_KEY": KEY}, preset="claude-code")
    Secrets(box.home).set("CLAUDE_CODE_OAUTH_TOKEN", SIGN_IN)
    box.call(Chat("coder", "hello again"))
    env = json.loads((box.home.workspaces / "coder/env.json").read_text())
    assert "ANTHROPIC_API_KEY" not in env


@long
def test_a_key_that_env_names_is_given_to_the_program(box, start, provider):
    keys = {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY}
    env = start(keys, preset="claude-code", env=("ANTHROPIC_API_KEY",))
    assert (env["ANTHROPIC_API_KEY"], env["ANTHROPIC_BASE_URL"]) == (KEY, provider.url)
    assert shown(box) == "ANTHROPIC_API_KEY, held by the program, not metered"

    assert start(keys, preset="codex", env=("OPENAI_API_KEY",))["OPENAI_API_KEY"] == KEY
    assert shown(box) == "OPENAI_API_KEY, billed by the token"


def test_choosing_googles_sign_in_says_that_it_cannot_pass_through_the_box(
    box, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    answer = refusal(box, preset="gemini", credential="subscription")
    assert "sign in with Google" in answer
    assert "cannot pass through the box" in answer

    (tmp_path / ".gemini").mkdir()
    (tmp_path / ".gemini/oauth_creds.json").write_text("{}")
    chosen = box.cli("agent", "set", "coder", "--credential", "subscription", "--no-check")
    assert "cannot pass through the box" in chosen
