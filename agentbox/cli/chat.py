"""Talking to an agent from a terminal."""

import sys
import threading
from concurrent.futures import Future, wait
from typing import Annotated

import typer

from agentbox.api.agents import Answer, Chat, ListAgents
from agentbox.api.governance import ListApprovals
from agentbox.cli.shared.group import Group
from agentbox.cli.shared.terminal import AsJson, read_input, report, warn
from agentbox.client import Client
from agentbox.config.agents import FIRST_AGENT
from agentbox.errors import AgentboxError, Invalid, NotFound
from agentbox.governance.action import describe

commands = Group()


@commands.command()
def chat(
    words: Annotated[list[str] | None, typer.Argument(metavar="[AGENT] [TEXT]")] = None,
    as_json: AsJson = False,
) -> None:
    """Send one message, or with no TEXT read it from a pipe or talk until Ctrl-D."""
    box = Client.local()
    name, text = _address([agent.name for agent in box(ListAgents())], words or [])
    if not text and sys.stdin.isatty():
        _converse(box, name, as_json)
        return
    text = text or read_input().strip()
    if not text:
        raise Invalid('There is nothing to send. Try: agentbox chat "/help"')
    answer = _ask(box, name, text)
    if not answer.ok and not as_json:
        raise AgentboxError(answer.text)
    report(answer, answer.text, as_json=as_json)
    raise typer.Exit(not answer.ok)


def _address(agents: list[str], words: list[str]) -> tuple[str, str]:
    if words and (name := words[0].strip().lower()) in agents:
        return name, " ".join(words[1:])
    if len(words) == 2 and _is_meant_as_name(agents, *words):
        raise NotFound(
            f"No agent is named {words[0]!r}. This box has: {', '.join(agents)}. "
            "If that word is part of the message, put it all in one pair of quotes."
        )
    return agents[0] if len(agents) == 1 else FIRST_AGENT, " ".join(words)


def _is_meant_as_name(agents: list[str], word: str, text: str) -> bool:
    """Whether `word` is close to an agent's name, or comes before quoted text or a /command."""
    from difflib import get_close_matches

    before_quoted = word.isidentifier() and (" " in text or text.startswith("/"))
    return before_quoted or bool(get_close_matches(word.lower(), agents, cutoff=0.8))


def _converse(box: Client, name: str, as_json: bool) -> None:
    import readline  # noqa: F401 (importing it gives `input` its line editing)

    warn(f"Talking to {name}. /help lists the commands; Ctrl-D leaves.")
    while True:
        try:
            text = input("> ").strip()
        except EOFError:
            return
        if text:
            answer = _ask(box, name, text)
            report(answer, answer.text, as_json=as_json)


def _ask(box: Client, name: str, text: str) -> Answer:
    """Show what the agent waits for meanwhile. Ctrl-C stops its turn."""
    answer = Future[Answer]()
    shown = set[str]()

    def send() -> None:
        try:
            answer.set_result(box(Chat(name, text)))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=send, daemon=True).start()
    try:
        while not wait([answer], timeout=0.5).done:
            for asked in box(ListApprovals()).approvals:
                if asked.agent == name and asked.code not in shown:
                    shown.add(asked.code)
                    warn(f"{describe(asked)}\nAnswer with: agentbox approve|deny {asked.code}")
    except KeyboardInterrupt:
        box(Chat(name, "/stop"))
    return answer.result()
