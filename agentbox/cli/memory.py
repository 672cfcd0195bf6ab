"""Seeing and correcting what an agent remembers."""

import json

from agentbox.api import memory as api
from agentbox.api.corrections import CorrectRemembered, ReadRemembered
from agentbox.cli.shared.group import Group, Report, call
from agentbox.cli.shared.terminal import json_text, table, text_or_input
from agentbox.clip import shortened

SHOWN_CHARACTERS = 100
_INDIRECT = "~ has none of these words, but is beside a match or close in meaning."

commands = Group()
memory = commands.group("memory", "See and correct what an agent remembers.")


@memory.calls("ls", api.ListRemembered, "--agent --kind --limit --skip")
def list_remembered(found: api.Recollection, request: api.ListRemembered) -> Report:
    is_cut = len(found.results) == request.limit
    more = [f"More may follow: add --skip {request.skip + request.limit}."] if is_cut else []
    return _report(found, "There is nothing.", more)


@memory.calls("search", api.SearchRemembered, "query --agent --limit", doing="Searching")
def search(found: api.Recollection) -> Report:
    return _report(found, "Nothing matches.", [])


@memory.calls("show", ReadRemembered, "key --agent --namespace")
def show(one: api.Remembered) -> str:
    return one.value if isinstance(one.value, str) else json_text(one.value)


@memory.reports("set")
def correct(key: str, text: str, agent: str | None = None, namespace: str | None = None) -> Report:
    """Replace a memory or a note with this text, or with - for standard input."""
    one = call(CorrectRemembered(key, text_or_input(text), agent, namespace))
    return Report(one, f"The {one.kind} {one.key} is corrected.")


@memory.calls("rm", api.Forget, "key --agent --namespace")
def forget(gone: api.Forgotten) -> str:
    what = "exchange" if gone.kind == "message" else gone.kind
    return f"The {what} {gone.key} is deleted, and is no longer recalled."


def _report(found: api.Recollection, if_none: str, warnings: list[str]) -> Report:
    rows = [((one.date or "")[:10], _origin(one), one.key, _text(one)) for one in found.results]
    text = table(rows, ["DATE", "FROM", "KEY", "TEXT"]) or if_none
    if any(one.indirect for one in found.results):
        text += f"\n\n{_INDIRECT}"
    return Report(found.results, text, [*filter(None, [found.incomplete]), *warnings])


def _origin(shown: api.Remembered) -> str:
    if shown.namespace not in (None, api.DEFAULT_NAMESPACE):
        return f"memory in {shown.namespace}"
    return shown.speaker or shown.kind


def _text(shown: api.Remembered) -> str:
    value = shown.value
    text = " ".join(
        (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).split()
    )
    return shortened(f"~ {text}" if shown.indirect else text, SHOWN_CHARACTERS)
