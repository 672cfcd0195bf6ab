"""Tables and progress, on a terminal and in a pipe."""

import fcntl
import json
import os
import pty
import random
import re
import struct
import subprocess
import termios
import unicodedata
from contextlib import contextmanager, suppress

import pytest

from agentbox.api import work
from agentbox.cli.shared import columns
from agentbox.cli.shared.progress import Meter
from tests.relay.client import make
from tests.support.long import long
from tests.work.moving.support import run

HEADINGS = ["NAME", "KEY", "TEXT"]
WORDS = ["a", "tide", "pool", "潮だまり", "cafe\u0301", "🦀", "한국어", "潮" * 30, "[b]x[/b]"]


def cells(text):
    """Counted apart from the library that the tables use."""
    widths = {"W": 2, "F": 2}
    shown = (each for each in text if not unicodedata.combining(each))
    return sum(widths.get(unicodedata.east_asian_width(each), 1) for each in shown)


class Screen:
    def __init__(self, end):
        self.end, self.text = end, b""

    def until(self, wanted=None):
        """All that was shown by the time that this was, or by the end."""
        with suppress(OSError):
            while not (wanted and wanted.encode() in self.text):
                self.text += os.read(self.end, 65536)
        return self.text.decode(errors="replace").replace("\r\n", "\n")


@contextmanager
def on_a_terminal(box, *words, width=80, **streams):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, width, 0, 0))
    environment = box.environment | {"TERM": "xterm", "COLUMNS": ""}
    streams = {"stdin": subprocess.PIPE, "stdout": theirs, "stderr": theirs, **streams}
    with subprocess.Popen([*box.command, *map(str, words)], env=environment, **streams) as process:
        os.close(theirs)
        yield process, Screen(ours)
    os.close(ours)


def test_any_table_fits_its_window_and_loses_no_character():
    chance = random.Random(23)
    for _ in range(150):
        window = chance.randint(40, 140)

        def text():
            return " ".join(chance.choices(WORDS, k=chance.randint(1, 12)))

        rows = [(text(), f"{chance.getrandbits(120):030x}", text()) for _ in range(3)]
        shown = columns.within(window, rows, HEADINGS)
        assert max(map(cells, shown.splitlines())) <= window
        assert all(key in shown for _, key, _ in rows)
        kept = re.sub("|".join([r"\s", *HEADINGS]), "", shown)
        assert sorted(kept) == sorted("".join(map("".join, rows)).replace(" ", ""))


def test_columns_start_at_one_place_after_wide_characters_and_marks():
    lines = columns.one_line_each([(word, "|") for word in WORDS]).splitlines()
    assert len({cells(line) for line in lines}) == 1
    assert columns.width("👩\u200d💻") == 2


def test_a_key_that_does_not_fit_beside_its_row_goes_below_it_whole():
    shown = columns.within(60, [("ann", "k" * 50, "hello there")], HEADINGS)
    assert shown.splitlines() == ["NAME  TEXT", "ann   hello there", f"  KEY  {'k' * 50}"]


@long
def test_a_terminal_gets_headings_and_a_pipe_one_whole_line_for_each_row(box):
    title = "潮だまり\t\x1b[2J " + "and so on " * 10 + "END"
    box.call(work.PostTask(title))
    [line] = run(box, "agentbox task list").splitlines()
    assert "潮だまり \\u001b[2J" in line and line.endswith("END")
    with on_a_terminal(box, "task", "list", width=64) as (_, screen):
        heading, *lines = screen.until().splitlines()
    assert heading.split() == ["ID", "PRIORITY", "STATE", "TITLE"]
    assert max(map(cells, lines)) <= 64 and lines[-1].endswith("END")
    assert "\x1b" not in "".join(lines)


def test_a_meter_shows_the_share_of_a_known_total_or_else_the_count():
    meter = Meter("Uploading", 8_000_000, "bytes")
    meter.add(2_000_000)
    assert meter.line(61) == "Uploading [#####---------------] 25% of 8.0 MB (1:01)"
    meter = Meter("Exporting", None, "events")
    meter.add(1200)
    assert meter.line(3) == "Exporting 1,200 events (0:03)"


@long
@pytest.mark.parametrize("how", ["watched", "json", "piped"])
def test_long_work_shows_progress_only_to_a_person_and_then_clears_it(box, how):
    """The import lasts until its input ends. A watched one beside it shows that time has passed."""
    options = ["--json"] * (how == "json")
    streams = {"stdout": subprocess.PIPE} if how == "piped" else {}
    with (
        on_a_terminal(box, "relay", "import", *options, **streams) as (process, screen),
        on_a_terminal(box, "relay", "import") as (_, beside),
    ):
        (screen if how == "watched" else beside).until("Importing (0:01)")
        output, _ = process.communicate(json.dumps(make(box.operator)).encode())
        shown = screen.until()
    if how == "watched":
        assert shown.endswith("\r\x1b[K1 stored, 0 already there, 0 rejected.\n")
    elif how == "json":
        assert json.loads(shown)["stored"] == 1
    else:
        assert (shown, output[:8]) == ("", b"1 stored")
