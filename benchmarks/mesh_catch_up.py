"""The bytes that two boxes exchange to find and copy 100 missing events among many.

    python -m benchmarks.mesh_catch_up [EVENTS]

Both boxes dial, and every byte of both links is counted, in both directions.
"""

import random
import sys
import tempfile
import time
from pathlib import Path

from agentbox.api.mesh import Replicate
from agentbox.api.relay import ImportEvents, QueryEvents
from agentbox.nostr.event import encode, sign
from agentbox.nostr.keys import SecretKey
from tests.mesh.network import Cable
from tests.mesh.support import CLIENT, connect
from tests.support.box import BoxProcess, eventually

MISSING, PER_IMPORT = 100, 10_000


def fill(full, lacking, count):
    """Gives the ids that one box lacks, and the size of a full copy."""
    key, now, luck = SecretKey.generate(), int(time.time()), random.Random(1)
    left_out, ids, size = set(luck.sample(range(count), MISSING)), [], 0
    for first in range(0, count, PER_IMPORT):
        numbers = range(first, min(first + PER_IMPORT, count))
        events = {n: sign(key, 1, f"note {n}", [], now - 3 * (count - n)) for n in numbers}
        lines = {n: encode(event).decode() for n, event in events.items()}
        full.call(ImportEvents("\n".join(lines.values())))
        lacking.call(ImportEvents("\n".join(lines[n] for n in numbers if n not in left_out)))
        ids += [events[n].id for n in left_out.intersection(numbers)]
        size += sum(map(len, lines.values()))
    return ids, size


def measure(full, lacking, cables, count):
    def moved():
        return sum(cable.bytes for cable in cables)

    def is_quiet():
        before = moved()
        time.sleep(10)
        return moved() == before

    ids, size = fill(full, lacking, count)
    connect(full=full, lacking=lacking)
    full.call(Replicate("lacking", [1]))
    lacking.call(Replicate("full", [1]))
    eventually(lambda: lacking.call(QueryEvents({"ids": ids})).lines.count("\n") == MISSING, 120)
    eventually(is_quiet, 120)
    print(f"{moved():,} bytes moved; a full copy is {size:,}: {moved() / size:.2%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Cable() as one, Cable() as other:
        for name, cable in (("full", one), ("lacking", other)):
            cable.box = BoxProcess(Path(folder, name), cable.config + CLIENT).start()
        try:
            measure(one.box, other.box, [one, other], int([*sys.argv, 500_000][1]))
        finally:
            one.box.stop()
            other.box.stop()
