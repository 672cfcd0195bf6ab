"""What commands share: how they print, and the options and arguments that recur."""

import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, BinaryIO

import msgspec
import typer

from agentbox.cli.shared import columns
from agentbox.errors import Invalid
from agentbox.times import seconds

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Lasting = Annotated[str | None, typer.Option("--for", help="Such as 12h or 30d.")]
InputFile = Annotated[typer.FileBinaryRead, typer.Argument(help="- is standard input.")]
STDIN: Any = "-"
MAX_INPUT_BYTES = 16 << 20

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    """Text that cannot steer a terminal: its control characters are shown as JSON escapes."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def say(text: str) -> None:
    print(plain(text), flush=True)


def warn(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def json_text(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode()


def report(value: object, text: str, *, as_json: bool) -> None:
    if as_json:
        say(json_text(value))
    elif text:
        say(text)


def table(rows: Iterable[Sequence[str]], headings: Sequence[str] = ()) -> str:
    """On a terminal it has headings and fits the window. A pipe gets just a line for each row.

    With no rows it is empty. Leave out the headings where each row is a label and what it says.
    """
    cells = [[_cell(text) for text in row] for row in rows]
    if not (sys.stdout.isatty() and any(map(any, cells))):
        return columns.one_line_each(cells)
    return columns.within(shutil.get_terminal_size().columns, cells, [*map(_cell, headings)])


def _cell(text: str) -> str:
    return plain(" ".join(text.splitlines()).replace("\t", " "))


def paragraphs(*texts: str) -> str:
    """The texts that are not empty, with blank lines between them."""
    return "\n\n".join(filter(None, texts))


def normalized(typed: str) -> str:
    return typed.strip().lower()


def json_object(text: str, problem: str) -> dict[str, Any]:
    """`problem` is the error's message, in which {error} stands for the parser's reason."""
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise Invalid(problem.replace("{error}", str(error))) from None


def lasting_seconds(duration: str | None) -> int | None:
    return None if duration is None else seconds(duration)


def seconds_if_given(duration: str | None) -> int | None:
    """Unlike `lasting_seconds`, it takes the empty text as left out."""
    return seconds(duration) if duration else None


def read_input(file: BinaryIO | None = None) -> str:
    """A file or standard input as text, however an editor or a shell has saved it."""
    data = (file or sys.stdin.buffer).read(MAX_INPUT_BYTES + 1)
    if len(data) > MAX_INPUT_BYTES:
        raise Invalid(f"The input holds over {MAX_INPUT_BYTES} bytes, which is too much.")
    is_utf16 = data[:2] in (b"\xff\xfe", b"\xfe\xff")  # PowerShell redirects output as UTF-16.
    return data.decode("utf-16" if is_utf16 else "utf-8-sig").replace("\r\n", "\n")


def text_or_input(typed: str) -> str:
    return read_input() if typed == "-" else typed


def read_secret(prompt: str) -> str:
    """One line from standard input, unseen if typed. An argument would show in process lists."""
    if sys.stdin.isatty():
        return str(typer.prompt(prompt, hide_input=True, err=True))
    return sys.stdin.buffer.readline(65536).decode("utf-8-sig").rstrip("\r\n")


def read_password() -> str:
    if not (password := read_secret("Password")):
        raise Invalid("The password is empty. Type it, or pipe it as a line of standard input.")
    return password


def new_password() -> str:
    password = read_password()
    if sys.stdin.isatty() and read_secret("Again") != password:
        raise Invalid("The two passwords differ. Try again.")
    return password
