import signal
import subprocess
from itertools import takewhile

import httpx


def test_the_demo_shows_every_step_and_leaves_nothing(new_home, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    new_home.environment |= {"TMPDIR": str(scratch), "BROWSER": "true"}
    with subprocess.Popen(
        [*new_home.command, "demo", "--keep"],
        env=new_home.environment,
        stdout=subprocess.PIPE,
        text=True,
    ) as demo:
        try:
            told = "".join(takewhile(lambda line: "Ctrl-C" not in line, demo.stdout))
            link = told.partition("Alice's console: ")[2].split()[0]
            assert "agentbox" in httpx.get(link, trust_env=False).text
        finally:
            demo.send_signal(signal.SIGTERM)
    for fact in (
        "'buy milk'",
        "5050",
        "admitted",
        "High tide",
        "440 of 500",
        "accepted at attempt 2",
    ):
        assert fact in told
    assert "bob/coder" in told.partition("trust-first:\n")[2].splitlines()[0]
    assert (demo.returncode, list(scratch.iterdir()), new_home.home.path.exists()) == (0, [], False)
