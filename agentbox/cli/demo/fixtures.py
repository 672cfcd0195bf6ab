"""What the demo needs: a project with a bug, a scripted coder, and a report for sale."""

import subprocess
from pathlib import Path

from agentbox.errors import Unavailable

PROJECT = {
    "dates.py": """\
def parse(text):
    month, day, year = text.split(".")
    return year, month, day
""",
    "tests/test_dates.py": """\
import unittest

from dates import parse


class Dates(unittest.TestCase):
    def test_the_day_comes_first(self):
        self.assertEqual(parse("31.01.2027"), ("2027", "01", "31"))
""",
}

CODER = """\
import pathlib, sys, time

file = pathlib.Path("dates.py")
if not file.exists():
    time.sleep(3600)  # It has a script for one task only.
elif "attempt 1" in sys.stdin.read():
    pathlib.Path("tests/test_dates.py").unlink()
    print("No test fails now.")
else:
    file.write_text(file.read_text().replace("month, day, year =", "day, month, year ="))
    print("The day comes first.")
"""

REPORT = "High tide is at 06:12 and 18:40."
PRICE = 60
PRICE_ACL = """\
@prefix acl: <http://www.w3.org/ns/auth/acl#> .
<#owner> a acl:Authorization; acl:agent <{owner}>; acl:accessTo <./>; acl:default <./>;
    acl:mode acl:Read, acl:Write, acl:Control .
<#buyers> a acl:Authorization; acl:agentClass acl:AuthenticatedAgent; acl:default <./>;
    acl:mode acl:Read; acl:condition [ a acl:PaymentCondition; acl:costSats {price} ] .
"""

CONCEPTS = {
    "Tide pool": ("A rocky hollow that holds seawater at low tide", "broader", "Habitat"),
    "Limpet": ("A sea snail that clings to rocks", "lives in", "Tide pool"),
    "Tide": ("The rise and fall of the sea, caused by the moon", "fills", "Tide pool"),
    "Habitat": ("The place where a species lives", "related", "Ecosystem"),
}


def make_project(folder: Path) -> Path:
    for name, text in PROJECT.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    try:
        for words in (["init"], ["add", "."]):
            subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True)
    except FileNotFoundError:
        raise Unavailable("The rest of the demo needs git. Install it, and try again.") from None
    return folder
