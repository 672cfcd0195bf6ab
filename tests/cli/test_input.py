import subprocess

import pytest

from agentbox.api.access import ListGrants
from agentbox.identity.rights import Role


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_piped_text_is_read_as_editors_and_shells_save_it(box, encoding):
    text = "/note caf\u00e9\r\n".encode(encoding)
    done = subprocess.run(
        [*box.command, "chat"], input=text, env=box.environment, capture_output=True, check=True
    )
    assert '"caf\u00e9"' in box.cli("pod", "get", done.stdout.decode().split()[-1])


def test_an_empty_duration_does_not_give_a_token_without_an_end(box):
    assert "not a duration" in box.cli("token", "create", "assistant", "--for", "", fails=True)
    assert box.call(ListGrants(Role.TOKEN)) == []
