"""No request makes the box use a path of the caller's choosing, and no token names one."""

import json

import pytest

from agentbox.api.agents import AddAgent
from agentbox.api.console import StartSession
from agentbox.api.work_spaces import SetCheck
from agentbox.config.agents import AgentSettings
from agentbox.config.work import CheckSettings
from agentbox.errors import Forbidden


def test_a_console_token_cannot_have_the_box_read_or_write_a_folder(box, tmp_path):
    box.cli("secret", "set", "API_KEY", stdin="a-secret-of-the-operator")
    headers = {"Authorization": f"Bearer {box.call(StartSession()).token}"}

    for verb, folder in (("import", box.home.secrets), ("export", tmp_path / "out")):
        body = json.dumps({"folder": str(folder)})
        assert box.http("POST", f"/v1/pod/{verb}", None, body, headers).is_client_error

    assert box.http("GET", f"{box.pod}API_KEY", box.operator).status_code == 404
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "order",
    [
        AddAgent("reader", AgentSettings(command=("cat",), read_paths=("/usr",))),
        AddAgent("teller", AgentSettings(command=("env",), env=("API_KEY",))),
        SetCheck("reader", CheckSettings(environment=("/usr",))),
    ],
    ids=["files", "secret", "check"],
)
def test_only_a_signature_chooses_a_program_and_what_it_may_read(box, order):
    with pytest.raises(Forbidden, match="no token will do"):
        box.call(order, box.call(StartSession()).token)
    assert order.name not in box.home.config.read_text()

    box.call(order)
    assert order.name in box.home.config.read_text()
