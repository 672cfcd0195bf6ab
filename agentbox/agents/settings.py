"""The rules for changing an agent's settings."""

from typing import Any

import msgspec
from msgspec.structs import replace

from agentbox.config.agents import RUNTIME_KEYS, AgentSettings, settings_from
from agentbox.config.command_line import program_words
from agentbox.config.providers import ANY_ENDPOINT, PROVIDERS, split_model
from agentbox.errors import Invalid

_FOR_MODELS = ("fallback_model", "context_tokens", "reasoning_effort", "api_key_secret")
_FOR_PROGRAMS = ("read_paths", "write_paths", "env")


def changed(present: AgentSettings, changes: dict[str, Any]) -> AgentSettings:
    """`None` restores a default. What belonged to a runtime or provider that is left goes too."""
    if unknown := changes.keys() - set(AgentSettings.__struct_fields__):
        choices = ", ".join(AgentSettings.__struct_fields__)
        raise Invalid(f"There is no setting {min(unknown)!r:.60}. Choose from: {choices}.")
    lines = {key: changes[key] for key in ("acp", "command") if isinstance(changes.get(key), str)}
    changes = changes | {key: program_words(line, here=None) for key, line in lines.items()}
    merged = msgspec.to_builtins(present) | dict.fromkeys(_outdated(present, changes)) | changes
    return settings_from({key: value for key, value in merged.items() if value is not None})


def _outdated(present: AgentSettings, changes: dict[str, Any]) -> tuple[str, ...]:
    """A key for one provider must never be sent to another."""
    provider = split_model(str(changes.get("model") or ""))[0]
    if provider not in (ANY_ENDPOINT, split_model(present.model or "")[0]):
        return (*RUNTIME_KEYS, "api_key_secret")
    chosen = [key for key in RUNTIME_KEYS if changes.get(key)]
    if chosen == ["endpoint"] and present.is_model:
        return ()
    if any(not getattr(present, key) for key in chosen):
        return (*RUNTIME_KEYS, "api_key_secret", "model")
    return ()


def check_model(settings: AgentSettings) -> None:
    is_half_named = not settings.model if settings.endpoint else not settings.is_model
    if (settings.endpoint or settings.model) and is_half_named and not settings.preset:
        raise Invalid(
            "A model needs both --endpoint and --model, or else --model PROVIDER:MODEL "
            f"with one of these: {', '.join(PROVIDERS)}."
        )


def check_applies(before: AgentSettings, after: AgentSettings) -> None:
    """Only new values are checked, so that one left from another runtime blocks no change."""
    for keys, users, applies in (
        (_FOR_MODELS, "a model that the box asks itself", after.is_model),
        (_FOR_PROGRAMS, "a program (--preset, --acp or --command)", not after.is_model),
        (("credential",), "a --preset", bool(after.preset)),
    ):
        new = [key for key in keys if getattr(after, key) not in (None, (), getattr(before, key))]
        if new and after.has_runtime and not applies:
            raise Invalid(
                f"The setting {new[0]} is only for {users}, and this agent runs on "
                f"{after.runtime}. Leave it out."
            )


def only_budgets_differ(before: AgentSettings, after: AgentSettings) -> bool:
    """Then a turn that is running can go on."""
    return before != after and after == replace(
        before,
        daily_budget_usd=after.daily_budget_usd,
        unattended_budget_usd=after.unattended_budget_usd,
    )
