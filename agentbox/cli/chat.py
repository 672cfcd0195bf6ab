"""Talking to an agent from a terminal."""

import sys
import threading
from collections.abc import Iterable
from concurrent.futures import Future, wait
from typing import Annotated

import typer

from agentbox.api.agents import Answer, Chat, ListAgents
from agentbox.api.governance import ListApprovals
from agentbox.api.turns import AnswerText, StreamedText, ToolStep
from agentbox.cli.shared.group import Group
from agentbox.cli.shared.terminal import AsJson, plain, read_input, report, warn
from agentbox.client import Client
from agentbox.client.events import Event
from agentbox.config.agents import FIRST_AGENT
from agentbox.errors import Invalid, NotFound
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
    answer = _ask(box, name, text, as_json)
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
            _ask(box, name, text, as_json)


def _ask(box: Client, name: str, text: str, as_json: bool) -> Answer:
    """Print the answer as it comes, and what the agent waits for. Ctrl-C stops its turn."""

    def send() -> None:
        try:
            if as_json:
                answer.set_result(box(Chat(name, text)))
            else:
                answer.set_result(_print_stream(box.stream(Chat(name, text))))
        except Exception as error:
            answer.set_exception(error)

    answer = Future[Answer]()
    shown: set[str] = set()
    threading.Thread(target=send, daemon=True).start()
    try:
        while not wait([answer], timeout=0.5).done:
            for asked in box(ListApprovals()).approvals:
                if asked.agent == name and asked.code not in shown:
                    shown.add(asked.code)
                    warn(f"{describe(asked)}\nAnswer with: agentbox approve|deny {asked.code}")
    except KeyboardInterrupt:
        box(Chat(name, "/stop"))
    report(answer.result(), "", as_json=as_json)
    return answer.result()


def _print_stream(events: Iterable[Event]) -> Answer:
    """The answer goes to standard output, and tool steps and failures to standard error."""
    printer = StreamedText()
    for event in events:
        if isinstance(event, AnswerText):
            _print_part(printer.add(event.text))
        elif isinstance(event, ToolStep):
            warn(f"{_line_break(printer)}[{event.text}]")
        else:
            answer = event
    if answer.ok:
        _print_part(printer.rest_of(answer.text) + "\n")
    else:
        warn(f"{_line_break(printer)}error: {answer.text}")
    return answer


def _print_part(text: str) -> None:
    print(plain(text), end="", flush=True)


def _line_break(printer: StreamedText) -> str:
    return "\n" if printer.has_begun else ""
