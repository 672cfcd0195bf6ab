"""The box as a systemd user service."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from agentbox.cli import build
from agentbox.errors import AgentboxError
from tests.support.box import BoxHome
from tests.support.long import long
from tests.support.outside import missing


@pytest.fixture
def user(tmp_path, monkeypatch):
    """A user's folder, whose systemctl and loginctl reach no systemd."""
    (tmp_path / "bin").mkdir()
    for name in ("systemctl", "loginctl"):
        program(tmp_path / "bin" / name, "exit 1")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:.:{os.environ['PATH']}")
    return tmp_path


def program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def service(home, *words):
    return CliRunner().invoke(
        build("service"),
        ["service", *words],
        env={"AGENTBOX_HOME": str(home)},
        catch_exceptions=False,
    )


def installed(home, *options):
    return Path(json.loads(service(home, "install", "--json", *options).stdout)["file"])


@pytest.mark.parametrize("folder", ["box", 'my 100% "b\\ox" $HOME\'s\n箱'])
def test_systemd_reads_the_unit_with_no_complaint_and_finds_the_home_in_it(user, folder):
    if not shutil.which("systemd-analyze"):
        missing("install systemd")
    unit = installed(user / folder)
    variables = os.environ | {"XDG_RUNTIME_DIR": str(user)}

    def verify(**more):
        command = ["systemd-analyze", "--user", "--man=no", "verify", unit]
        return subprocess.run(command, env=variables | more, capture_output=True, text=True)

    done = verify()
    assert (done.returncode, unit.name in done.stderr) == (0, False), done.stderr
    assert (
        f"Environment: AGENTBOX_HOME={user / folder}\n" in verify(SYSTEMD_LOG_LEVEL="debug").stdout
    )
    assert ":.:" not in unit.read_text()


def test_where_systemd_does_not_answer_or_is_absent_the_command_says_what_to_do(user, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "only-in-this-shell")
    warnings = service(user / "box", "install").stderr
    assert "NOT started" in warnings and "agentbox secret set OPENAI_API_KEY" in warnings
    assert "only-in-this-shell" not in warnings + installed(user / "box").read_text()
    monkeypatch.setenv("PATH", "")
    with pytest.raises(AgentboxError, match=r"no systemd.*launchd"):
        service(user / "box", "install")


def test_each_home_has_a_unit_of_its_own(user):
    first, second = installed(user / "one"), installed(user / "two")
    assert first.name == "agentbox.service" != second.name
    service(user / "one", "uninstall")
    assert (first.exists(), installed(user / "two")) == (False, second)


def test_a_unit_that_the_user_wrote_is_replaced_only_when_asked_and_is_kept(user):
    unit = installed(user / "box")
    unit.write_text("[Service]\nEnvironment=MINE=1\n")
    for words in (["install"], ["uninstall"]):
        with pytest.raises(AgentboxError):
            service(user / "box", *words)
    assert "MINE" not in installed(user / "box", "--replace").read_text()
    assert ["MINE" in copy.read_text() for copy in unit.parent.glob("*.old")] == [True]


@long
def test_the_service_runs_a_box_whose_sandbox_works_until_it_is_uninstalled(user):
    stand_in = Path(__file__).with_name("systemctl.py")
    program(user / "bin/systemctl", f'exec "{sys.executable}" "{stand_in}" "$@"')
    (user / "agentbox.py").write_text("raise SystemExit('the wrong agentbox')")
    box = BoxHome(user / "my 100% box", "[server]\nport = 0")
    try:
        assert "loginctl enable-linger" in service(box.home.path, "install").stderr
        program(user / "bin/loginctl", "echo Linger=yes")
        assert "at boot" in box.cli("service", "status")
        assert "42" in box.cli("run", "6 * 7")
        peek = f"import os; os.listdir({str(box.home.keys)!r})"
        caught = f"try: exec({peek!r})\nexcept OSError: print('confined')"
        assert "confined" in box.cli("run", caught)

        with socket.create_server(("127.0.0.1", 0)) as taken:
            box.cli("config", "set", "server.port", taken.getsockname()[1])
            assert "journalctl" in box.cli("service", "restart", fails=True)
        box.cli("service", "status", fails=True)
        assert box.cli_json("service", "restart")["url"] == box.home.running_url()
    finally:
        box.cli("service", "uninstall")
    assert not box.home.is_serving() and box.home.database.exists()
