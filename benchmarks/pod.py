"""Requests per second of a fresh box's pod, public and with NIP-98, beside another Solid server.

    python -m benchmarks.pod [--peer-public URL --peer-signed URL] [options of pod_load.py]

The peer's containers must be on loopback: one open to all, the other to the key of 32 bytes 01.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from agentbox.api.access import AddMember
from agentbox.nostr.keys import SecretKey
from tests.pod.support import Pod, agent, rule
from tests.support.box import BoxProcess

KEY = SecretKey(b"\x01" * 32)


def rates(load: list[str], url: str) -> dict[str, float]:
    done = subprocess.run([*load, "--json", url], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{url}: {done.stderr}")
    return {name: result["per_second"] for name, result in json.loads(done.stdout).items()}


def compare(title: str, load: list[str], urls: list[str], rounds: int) -> None:
    """The servers take turns, so that a slow moment of the machine falls on both."""
    runs = [[rates(load, url) for url in urls] for _ in range(rounds)]
    for name in runs[0][0]:
        ours, *peer = (statistics.median(r[name] for r in side) for side in zip(*runs, strict=True))
        beside = f"{peer[0]:8,.0f} {ours / peer[0]:6.1f}x" if peer else ""
        print(f"{title:7} {name:11} {ours:8,.0f} {beside}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-public")
    parser.add_argument("--peer-signed")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--load", default=str(Path(__file__).with_name("pod_load.py")))
    options, passed_on = parser.parse_known_args()
    load = [sys.executable, options.load, *passed_on]
    cases = [
        ("public", "acl:agentClass foaf:Agent", options.peer_public, []),
        ("nip98", agent(KEY), options.peer_signed, ["--secret-key", KEY.secret.hex()]),
    ]
    with tempfile.TemporaryDirectory() as folder:
        pod = Pod(BoxProcess(Path(folder, "home")).start())
        try:
            pod.box.call(AddMember(KEY.pubkey))  # Strangers may sign only 500 requests a second.
            for title, who, peer, signing in cases:
                pod.share(f"/{title}/", rule(who, "RW", "accessTo default"))
                urls = [pod.url(f"/{title}/"), *filter(None, [peer])]
                compare(title, load + signing, urls, options.rounds)
        finally:
            pod.box.stop()


if __name__ == "__main__":
    main()
