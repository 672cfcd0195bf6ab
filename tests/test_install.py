"""The package as users install it, away from this checkout. CI runs these: they need an index."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.agents.test_main_job import run_main_job
from tests.support.box import BoxProcess
from tests.support.long import long

ROOT = Path(__file__).parents[1]

pytestmark = [long, pytest.mark.timeout(600)]


def uv(*arguments, cwd):
    subprocess.run(["uv", "--quiet", *map(str, arguments)], cwd=cwd, check=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
async def test_an_installed_package_runs_the_main_job(tmp_path, source):
    if source == "wheel":
        uv("build", "--out-dir", tmp_path, ROOT, cwd=tmp_path)
    package = next(tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}")
    uv("venv", "--python", sys.executable, "venv", cwd=tmp_path)
    uv("pip", "install", "--python", "venv", package, cwd=tmp_path)
    box = BoxProcess(tmp_path / "home")
    box.command = [tmp_path / "venv/bin/agentbox"]
    try:
        await run_main_job(box.start())
    finally:
        box.stop()


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13", "3.14"])
def test_every_declared_python_can_install_from_wheels_alone(tmp_path, version):
    arguments = ["--python-version", version, "--only-binary", ":all:", "--all-extras"]
    uv("pip", "compile", ROOT / "pyproject.toml", *arguments, "-o", "resolved.txt", cwd=tmp_path)
    assert "btclib-secp256k1" in (tmp_path / "resolved.txt").read_text()
