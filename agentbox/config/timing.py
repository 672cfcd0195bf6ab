"""When a change to each setting applies: at once, or at the box's next start.

A part reads a setting that applies at once from `core.settings` at each use, or else takes it anew
in `settings_changed`.
"""

from collections.abc import Iterator
from typing import Any, TypeVar

from msgspec.structs import replace

from agentbox.config.section import Key, Section

_Section = TypeVar("_Section", bound=Section)

AT_ONCE = {
    "operator": "time_zone",
    "relay": "read write retention_days wallet_keys",
    "pod": "quota_bytes",
    "phone": "alert_url mirror renew_days",
    "blossom": "quota_bytes keep_days trusted_servers",
    "voice": "transcription_endpoint transcription_model transcription_key_secret language "
    "speech_endpoint speech_model speech_voice speech_key_secret",
    "payments.consumer": "enabled max_sats_per_call approval_threshold_sats daily_budget_sats "
    "agent_daily_budget_sats allow_origins deny_origins agents",
    "harness": "idle_timeout_s test_commands wheelhouse",
    "privacy_filter": "url strict",
    "linked_data.code_execution": "enabled",
    "work": "invoice_rewards peer_bytes checks",
    "web": "search_api search_url",
    "disk": "keep_days",
    "": "agents",
}
"""The settings of each table. One that holds tables by name, as `agents` does, stands for all."""

AT_START = {
    # Sockets, links and back ends are set up once.
    "server": "host port public_urls max_strangers",
    "federation": "mode relays",
    "adapters": "beads pods memory events orchestrator external_url solid_url solid_issuer "
    "postgres_secret",
    "host": "url forum_relay key token_secret memory_flash",
    "ray": "address cpus_per_check checks_at_once",
    "payments": "routes",
    # Running kernels and verified logins would keep what the old value allowed.
    "harness": "sandbox memory_mb readable embedding_model",
    "pod": "trusted_issuers",
    # Two of these guard against a program in the operator's shell, which can run `config set`.
    "phone": "approvals_need_device indexers",
    "privacy_filter": "refuse_writes",
}


def applies_at_once(key: Key) -> bool:
    return any(name in AT_ONCE.get(".".join(key[:at]), "").split() for at, name in enumerate(key))


def in_force(running: _Section, saved: _Section, at: Key = ()) -> _Section:
    """The running settings, with those of the saved ones that apply at once."""
    taken: dict[str, Any] = {}
    for name in running.__struct_fields__:
        old, new = getattr(running, name), getattr(saved, name)
        if isinstance(old, Section):
            taken[name] = in_force(old, new, (*at, name))
        elif applies_at_once((*at, name)):
            taken[name] = new
    return replace(running, **taken)


def differences(one: Section, other: Section, at: Key = ()) -> Iterator[str]:
    for name in one.__struct_fields__:
        old, new = getattr(one, name), getattr(other, name)
        if isinstance(old, Section):
            yield from differences(old, new, (*at, name))
        elif old != new:
            yield ".".join((*at, name))
