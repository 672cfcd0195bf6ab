"""Checks on a real Ray cluster. Ray probes the network, so these run only with loopback alone:

unshare -rn sh -c 'ip link set lo up && pytest -n0 tests/work/cluster/test_on_ray.py'
"""

import importlib.util
import json
import random
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

import agentbox
from agentbox.api import work as api
from agentbox.api.jobs import ListJobs, RetryJob
from agentbox.api.work_checks import GetBaselines
from agentbox.api.work_cluster import GetCluster
from agentbox.api.work_spaces import SetCheck
from agentbox.config.work import CheckSettings
from agentbox.errors import Unavailable
from tests.support.box import eventually
from tests.work.cluster.support import (
    SECONDS,
    UNITTEST,
    WORSE,
    RayCluster,
    Wiretap,
    completed,
    verdict,
    verifications,
)
from tests.work.support import (
    FIXED,
    QUICK_CHECK,
    RIGHT,
    download,
    git,
    manual,
    post_repo,
    scripted,
)

pytestmark = pytest.mark.timeout(900)
HELD = "held-at-the-gate"


@pytest.fixture
def cluster(tmp_path):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("needs a network namespace that has only loopback")
    with tempfile.TemporaryDirectory() as short:  # Ray's sockets have long names.
        cluster = RayCluster(tmp_path, short)
        yield cluster
        cluster.kill()


@pytest.fixture
def gate(tmp_path, repo):
    """The environment of the check `gated`. A run with the fix waits while it holds `shut`."""
    gate = tmp_path / "environments/gate"
    (gate / "shut").mkdir(parents=True)
    (repo / "test_unit.py").write_text(UNITTEST)
    git(repo, "add", ".")
    return gate


def shut(gate):
    (gate / "shut/now").touch()


def reopen(gate):
    (gate / "shut/now").unlink()


def box_on(start_box, cluster, gate, more="", *, address=None, process=False):
    address = address or f"localhost:{cluster.port}"
    box = start_box(f'{QUICK_CHECK}[ray]\naddress = "{address}"\n{more}', process=process)
    if cluster.token:
        box.cli("secret", "set", "RAY_AUTH_TOKEN", stdin=cluster.token)
    wait = f"sh -c 'while [ -e {gate}/shut/now ]; do sleep 0.2; done' {HELD}"
    script = f"if grep -q 'day, month, year =' dates.py; then {wait}; fi; python -m unittest"
    box.call(SetCheck("gated", CheckSettings(("sh", "-c", script), (str(gate),))))
    return box


def waits_for(box, task, words):
    def said():
        return next((why for why in box.call(api.GetTask(task)).waiting_for if words in why), None)

    return eventually(said, SECONDS)


def doctor(box, *, fails):
    command = [*box.command, "doctor", "--json"]
    done = subprocess.run(command, env=box.environment, capture_output=True)
    (found,) = [one for one in json.loads(done.stdout) if one["check"] == "cluster"]
    assert (found["status"] == "failed") == fails, found
    return found["message"]


def try_now(box):
    for job in box.call(ListJobs()):
        if job.error:
            box.call(RetryJob(job.id))


def test_twenty_checks_finish_each_recorded_once_on_a_cluster_that_loses_a_node_midway(
    cluster, start_box, repo, gate
):
    cluster.start_head()
    lost, *others = nodes = [cluster.add_node() for _ in range(3)]
    box = box_on(start_box, cluster, gate, process=True)
    coder = manual(box, "coder")
    expected = {}

    def hand_in(numbers):
        for number in numbers:
            text, result = (WORSE, "failed") if number % 5 == 4 else (FIXED, "passed")
            expected[completed(box, repo, coder, f"{text}# {number}\n", "gated")] = result

    hand_in(range(8))
    for task in expected:
        verdict(box, task)
    shut(gate)
    hand_in(range(8, 20))
    eventually(lambda: all(node.running(HELD) for node in nodes), SECONDS)
    lost.kill()
    reopen(gate)

    assert {task: verdict(box, task) for task in expected} == expected
    eventually(lambda: not box.call(ListJobs()), SECONDS)
    for task, result in expected.items():
        (found,) = verifications(box, task)
        now = box.call(api.GetTask(task))
        assert now.verified == now.accepted == (result == "passed")
        kind, test = ("fixed", "day_first") if result == "passed" else ("broken", "year")
        assert found["tests"][kind] == [f"test_unit.py::Dates.test_{test}"]
    assert [path for node in others for path in node.cache.glob("running/*")] == []
    assert "raylet" not in Path(f"/proc/{box.process.pid}/maps").read_text()
    (driver,) = psutil.Process(box.process.pid).children()
    assert box.stop() == 0
    assert not driver.is_running()


def test_a_node_gets_each_piece_of_a_snapshot_once_and_no_key_or_secret(
    cluster, start_box, repo, gate
):
    elsewhere = "192.0.2.1"  # The sandbox treats loopback apart.
    subprocess.run(["ip", "address", "replace", elsewhere, "dev", "lo"], check=True)
    cluster.start_head(cpus=2)
    tap = Wiretap(elsewhere, cluster.port)
    box = box_on(start_box, cluster, gate, address=tap.address)
    secret = "a-secret-of-the-operator"
    box.cli("secret", "set", "SOME_KEY", stdin=secret)
    coder = scripted(box, "coder", RIGHT)
    size = 12_000_000
    (repo / "data.bin").write_bytes(random.Random(1).randbytes(size))
    git(repo, "add", ".")

    first = [post_repo(box, repo, checks=(name,)) for name in ("gated", "quick")]
    assert [verdict(box, task) for task in first] == ["passed", "passed"]
    sent = len(tap.sent)
    assert size < sent < size * 1.1
    (found,) = box.call(GetBaselines(first[0], wait_seconds=SECONDS))
    assert (found.passed, found.failing) == (1, ["test_unit.py::Dates.test_day_first"])

    (repo / "test_unit.py").write_text(UNITTEST + "# One more line.\n")
    second = post_repo(box, repo, checks=("gated",))
    assert verdict(box, second) == "passed"
    assert len(tap.sent) - sent < 1_000_000
    log = api.Artifact(**verifications(box, second)[0]["artifacts"][0])
    assert box.call(GetCluster()).nodes[0].id.encode() in download(box, log)

    box.call(SetCheck("leaky", CheckSettings(("env", f"KEY={secret}", "true"))))
    assert verdict(box, post_repo(box, repo, checks=("leaky",))) == "inconclusive"
    keys = [box.operator, coder, box.agent()]
    hidden = [secret.encode(), *(path.read_bytes().strip() for path in box.home.keys.iterdir())]
    hidden += [form for key in keys for form in (key.secret, key.secret.hex().encode())]
    assert b"python -m unittest" in tap.sent
    assert [word for word in hidden if word in tap.sent] == []


def test_a_node_that_cannot_run_a_check_is_passed_over_and_the_box_names_the_cure(
    cluster, start_box, repo, gate, tmp_path
):
    other, released = tmp_path / "other/agentbox", tmp_path / "released/agentbox"
    shutil.copytree(agentbox.__path__[0], other)
    with (other / "work/checking/verdict.py").open("a") as file:
        file.write("# Another version.\n")
    released.mkdir(parents=True)
    (released / "__init__.py").touch()
    cluster.start_head()
    cluster.add_node(hidden=[gate.parent])
    cluster.add_node(hidden=importlib.util.find_spec("seccompy").submodule_search_locations)
    cluster.add_node(env={"PYTHONPATH": str(other.parent)})
    cluster.add_node(env={"PYTHONPATH": str(released.parent)})
    box = box_on(start_box, cluster, gate)
    coder = manual(box, "coder")
    task = completed(box, repo, coder, check="gated")

    assert "`agentbox cluster` lists the rest" in waits_for(box, task, "No node of the Ray cluster")
    assert verifications(box, task) == []
    said = doctor(box, fails=True)
    assert f"for gated: It cannot read {gate}, the check's environment. Install" in said
    assert "No sandbox can start there. It needs Linux" in said
    assert f"It has agentbox {agentbox.__version__}+" in said
    assert "missing, too old or broken" in said
    assert said.count("Install the box's agentbox") == 2

    cluster.add_node()
    listed = box.cli("cluster")
    assert (listed.count("ready"), listed.count("runs no check")) == (1, 3)
    try_now(box)
    assert verdict(box, task) == "passed"
    assert gate.name in doctor(box, fails=False)
    page = box.call(GetCluster(limit=1))
    assert (len(page.nodes), page.more) == (1, 4)
    assert box.call(GetCluster(after=page.nodes[0].id, limit=1)).more == 3


def test_a_cancelled_task_frees_its_node_and_no_more_checks_run_than_the_box_allows(
    cluster, start_box, repo, gate
):
    cluster.token = None
    node = cluster.start_head(cpus=3)
    box = box_on(start_box, cluster, gate, "checks_at_once = 1")
    coder = manual(box, "coder")
    shut(gate)
    first = completed(box, repo, coder, check="gated")
    check = eventually(lambda: node.running(HELD), SECONDS)[0]
    second = completed(box, repo, coder)

    assert "that can run the checks: 1" in doctor(box, fails=False)
    assert verifications(box, second) == []
    box.call(api.DecideTask(first, ruling="cancel"))

    assert verdict(box, second) == "passed"
    eventually(lambda: not check.is_running())
    assert verifications(box, first) == []
    box.call(SetCheck("typo", CheckSettings(("no-such-program",))))
    assert verdict(box, completed(box, repo, coder, check="typo")) == "inconclusive"
    assert list(node.cache.glob("running/*")) == []
    box.call(SetCheck("huge", CheckSettings(memory_mb=100_000)))
    assert waits_for(box, completed(box, repo, coder, check="huge"), "memory_mb is 100000")


def test_a_check_outlasts_a_wrong_token_a_box_that_is_killed_and_a_cluster_that_goes_away(
    cluster, start_box, repo, gate
):
    head = cluster.start_head(cpus=1)
    box = box_on(start_box, cluster, gate, process=True)
    box.cli("secret", "set", "RAY_AUTH_TOKEN", stdin="a-token-of-another-cluster")
    with pytest.raises(Unavailable, match="agentbox secret set RAY_AUTH_TOKEN"):
        box.call(GetCluster())
    box.cli("secret", "set", "RAY_AUTH_TOKEN", stdin=cluster.token)
    shut(gate)
    task = completed(box, repo, manual(box, "coder"), check="gated")
    eventually(lambda: head.running(HELD), SECONDS)

    box.kill()
    eventually(lambda: not head.running(HELD), SECONDS)
    box.start()
    eventually(lambda: head.running(HELD), SECONDS)

    head.kill()
    waits_for(box, task, "cannot be reached")
    assert "ray start --head" in doctor(box, fails=True)
    head = cluster.start_head(cpus=1)
    try_now(box)
    eventually(lambda: head.running(HELD), SECONDS)
    assert box.call(api.GetTask(task)).waiting_for == ["a verification by verifier"]
    reopen(gate)

    assert verdict(box, task) == "passed"
    assert len(verifications(box, task)) == 1
