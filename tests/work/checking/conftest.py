import pytest

from agentbox.sandbox.launcher import Sandbox


@pytest.fixture
def sandbox(tmp_path):
    (tmp_path / "sandbox").mkdir()
    return Sandbox(tmp_path / "sandbox")
