"""Stands in for `systemctl --user`, where a test cannot have a systemd of its own.

It runs a unit's ExecStart as systemd would: in the user's folder, with only the unit's variables.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import psutil

home = Path.home()
verb, *rest = sys.argv[2:]
unit = home / ".config/systemd/user" / (rest or [""])[-1]
pid, enabled = home / "pid", home / "enabled"


def values(key):
    for line in re.findall(rf"(?m)^{key}=(.*)", unit.read_text()):
        words = (word.strip('"').replace("%%", "%") for word in re.findall(r'"[^"]*"|\S+', line))
        yield [re.sub(r"\\x(..)", lambda code: chr(int(code[1], 16)), word) for word in words]


def process():
    try:
        found = psutil.Process(int(pid.read_text()))
        return None if found.status() == psutil.STATUS_ZOMBIE else found
    except (FileNotFoundError, psutil.NoSuchProcess):
        return None


if verb in ("restart", "disable") and (old := process()):
    old.terminate()
    while process():
        os.sched_yield()
if verb == "restart":
    variables = dict(word.split("=", 1) for [word] in values("Environment"))
    with (home / "journal").open("a") as journal:
        started = subprocess.Popen(
            next(values("ExecStart")),
            env={"HOME": str(home), **variables},
            cwd=home,
            stdout=journal,
            stderr=journal,
        )
    pid.write_text(str(started.pid))
elif verb == "enable":
    enabled.touch()
elif verb == "disable":
    enabled.unlink()
elif verb == "show" and unit.is_file():
    states = ("active", "running") if process() else ("inactive", "dead")
    print("ActiveState={}\nSubState={}".format(*states))
    print(f"UnitFileState={'enabled' if enabled.exists() else 'disabled'}")
