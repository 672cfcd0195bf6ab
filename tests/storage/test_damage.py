"""Any one file of a home is removed, emptied, cut or altered, by seed."""

import random
import re
import shutil

import pytest

from agentbox.api.access import ListGrants
from agentbox.api.agents import Chat
from agentbox.api.system import CheckAuditChain, GetStatus
from agentbox.backup.restoring import restore
from agentbox.backup.saving import save
from agentbox.errors import AgentboxError
from tests.support.box import BoxProcess, ThreadedBox
from tests.support.long import THOROUGH

SEEDS = 200 if THOROUGH else 12
CURE = re.compile(r"backup|agentbox repair|Store it again|agentbox\.toml")
BINARY = {"Content-Type": "application/octet-stream"}
BODIES = {
    f"f{size}": random.Random(size).randbytes(size) for size in (10, 3000, 9000, 60_000, 700_000)
}


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    """A home after a clean stop and one after a kill, and what their box answered."""
    folder = tmp_path_factory.mktemp("used")
    box = BoxProcess(folder / "stopped").start()
    box.cli("secret", "set", "TOKEN", stdin="a secret value")
    for name, body in BODIES.items():
        if name == "f9000":  # So that the log holds only some of them.
            box.restart()
        assert box.http("PUT", box.pod + name, box.operator, body, BINARY).is_success
    box.call(Chat("assistant", "/note buy milk"))
    facts = box.call(ListGrants()), box.call(GetStatus()).agents
    box.kill()
    shutil.copytree(box.home.path, folder / "killed")
    box.start().stop()
    return folder, facts


def harm(home, chance):
    files = sorted(path for path in home.path.rglob("*") if path.is_file())
    file = chance.choices(files, [12 if path == home.database else 1 for path in files])[0]
    data = file.read_bytes()
    at = chance.randrange(len(data) or 1)
    page = at - at % 4096
    versions = {
        "removed": None,
        "emptied": b"",
        "cut": data[:at],
        "zeroed": (data[:page] + bytes(4096) + data[page + 4096 :])[: len(data)],
        "altered": data[:at] + bytes(byte ^ 0x81 for byte in data[at : at + 1]) + data[at + 1 :],
    }
    how = chance.choices(list(versions), [1, 1, 1, 4, 4])[0]
    print(file, how, at)
    if versions[how] is None:
        file.unlink()
    else:
        file.write_bytes(versions[how])


def right_or_cured(action):
    try:
        action()
    except AgentboxError as error:
        assert CURE.search(str(error)), error
        return False
    return True


def check_answers(box, facts):
    def listed():
        assert (box.call(ListGrants()), box.call(GetStatus()).agents) == facts

    def audited():
        assert box.call(CheckAuditChain()).ok

    def noted():
        answer = box.call(Chat("assistant", "/note buy eggs")).text
        assert "/notes/" in answer or CURE.search(answer)

    for name, body in BODIES.items():
        got = box.http("GET", box.pod + name, box.operator)
        assert got.content == body if got.is_success else CURE.search(got.text), got.text
    for ask in (listed, audited, noted):
        right_or_cured(ask)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_damage_to_one_file_gives_right_answers_or_the_cure_and_deletes_nothing(
    used, tmp_path, seed
):
    (folder, facts), chance = used, random.Random(seed)
    box, copy = ThreadedBox(tmp_path / "home"), ThreadedBox(tmp_path / "copy")
    shutil.copytree(folder / chance.choice(["stopped", "stopped", "killed"]), box.home.path)
    harm(box.home, chance)
    kept = [*box.home.blobs.iterdir(), *box.home.keys.iterdir(), *box.home.secrets.iterdir()]
    gaps = []

    try:
        right_or_cured(lambda: gaps.append(save(box.home, tmp_path / "b", None, lambda _: None)))
        if right_or_cured(box.start):
            check_answers(box, facts)
        if gaps and not gaps[0].damaged:
            restore(tmp_path / "b", copy.home, str, lambda _: None)
            check_answers(copy.start(), facts)
    finally:
        box.stop()
        copy.stop()
    assert all(path.exists() for path in kept)
