"""Talking to an agent from a terminal."""

import shlex
import sys
import threading
from collections.abc import Iterable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
import platformdirs
import typer

from agentbox.api.agents import Answer, Chat, ListAgents
from agentbox.api.files import MAX_FILES, TOO_MANY_FILES
from agentbox.api.governance import ListApprovals
from agentbox.api.turns import AnswerText, StreamedText, ToolStep
from agentbox.cli.shared.group import Group
from agentbox.cli.shared.progress import progress
from agentbox.cli.shared.terminal import AsJson, plain, read_input, report, warn
from agentbox.client import Client
from agentbox.client.events import Event
from agentbox.client.files import expanded
from agentbox.config.agents import FIRST_AGENT
from agentbox.errors import AgentboxError, Invalid, NotFound
from agentbox.governance.action import describe

commands = Group()

Attach = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="Send this file too. Repeat it for more.", readable=False),
]
SaveTo = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="For the agent's files, in place of ~/Downloads/agentbox."),
]


@dataclass
class _Talk:
    box: Client
    name: str
    save_to: Path | None
    as_json: bool


@commands.command()
def chat(
    words: Annotated[list[str] | None, typer.Argument(metavar="[AGENT] [TEXT]")] = None,
    attach: Attach = None,
    save_to: SaveTo = None,
    as_json: AsJson = False,
) -> None:
    """Send one message, or with no TEXT read it from a pipe or talk until Ctrl-D."""
    box = Client.local()
    name, text = _address([agent.name for agent in box(ListAgents())], words or [])
    talk = _Talk(box, name, save_to, as_json)
    if not (text or attach) and sys.stdin.isatty():
        _converse(talk)
        return
    attachments = _upload(talk, attach or [])
    if not text and not sys.stdin.isatty():
        text = read_input().strip()
    if not (text or attachments):
        raise Invalid('There is nothing to send. Try: agentbox chat "/help"')
    answer = _ask(talk, Chat(name, text, attachments))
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


def _converse(talk: _Talk) -> None:
    import readline  # noqa: F401 (importing it gives `input` its line editing)

    warn(f"Talking to {talk.name}. /attach FILE adds a file, /help lists commands, Ctrl-D leaves.")
    attachments: tuple[str, ...] = ()
    while True:
        try:
            text = input("> ").strip()
        except EOFError:
            return
        word, _, rest = text.partition(" ")
        if word.lower() == "/attach":
            attachments += _attach(talk, rest.strip())
        elif text or attachments:
            _ask(talk, Chat(talk.name, text, attachments))
            attachments = ()


def _attach(talk: _Talk, typed: str) -> tuple[str, ...]:
    """A terminal quotes or escapes the path of a file that is dropped on it."""
    try:
        is_plain = expanded(typed).is_file()
        paths = [Path(word) for word in ([typed] if is_plain else shlex.split(typed))]
        attachments = _upload(talk, paths)
    except (AgentboxError, OSError, ValueError) as error:
        warn(f"error: {error}")
        return ()
    warn("That goes with your next message." if attachments else "Name a file: /attach FILE")
    return attachments


def _upload(talk: _Talk, paths: list[Path]) -> tuple[str, ...]:
    if len(paths) > MAX_FILES:
        raise Invalid(TOO_MANY_FILES)
    for path in paths:  # A mistyped name should leave none of the others in the pod.
        if not expanded(path).exists():
            raise Invalid(f"There is no file {path}. Check its name.")
    with progress("Uploading"):
        return tuple(talk.box.upload(talk.name, path).id for path in paths)


def _ask(talk: _Talk, said: Chat) -> Answer:
    """Print the answer as it comes, and what the agent waits for. Ctrl-C stops its turn."""
    box, name = talk.box, talk.name

    def send() -> None:
        try:
            answer.set_result(box(said) if talk.as_json else _print_stream(box.stream(said)))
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
    _save_and_report(talk, answer.result())
    return answer.result()


def _save_and_report(talk: _Talk, answer: Answer) -> None:
    """Not in the current folder, where a file such as conftest.py would run by its name alone."""
    shown = msgspec.to_builtins(answer)
    try:
        for file, fields in zip(answer.files, shown.get("files", ()), strict=True):
            folder = talk.save_to or platformdirs.user_downloads_path() / "agentbox"
            with progress(f"Downloading {file.name}"):
                fields["saved_to"] = str(talk.box.download(file, folder).absolute())
            if not talk.as_json:
                warn(f"[saved {fields['saved_to']}]")
    except AgentboxError as error:
        raise Invalid(f"{error} It is in the pod at {file.path}.") from None
    finally:
        report(shown, "", as_json=talk.as_json)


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
