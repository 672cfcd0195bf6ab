import random
import threading
from contextlib import suppress

from websockets.exceptions import ConnectionClosed

from tests.relay.client import make
from tests.support.long import THOROUGH, long

KILLS = 20 if THOROUGH else 3


def flood(peer, notes):
    with suppress(ConnectionClosed):
        for note in notes:
            peer.send("EVENT", note)


@long
def test_kill_9_during_ingest_loses_no_acknowledged_event(start_box, connect):
    box, rng = start_box(process=True), random.Random(1)
    alice, acknowledged, interrupted = box.member(), set(), 0

    for round in range(KILLS):
        notes = [make(alice, tags=[["t", f"round{round}"]]) for _ in range(4000)]
        writer = connect(box, alice)
        (sender := threading.Thread(target=flood, args=(writer, notes))).start()
        answers = [writer.receive() for _ in range(rng.randrange(1, 2500))]
        box.kill()
        answers += writer.last_words()
        sender.join()
        assert all(answer[2] is True for answer in answers)
        acknowledged |= (latest := {answer[1] for answer in answers})
        interrupted += len(latest) < len(notes)

        reader = connect(box.start(), alice)
        assert latest <= {event["id"] for event in reader.query({"#t": [f"round{round}"]})}

    ids = sorted(acknowledged)
    assert sum(
        reader.count({"ids": ids[at : at + 5000]}) for at in range(0, len(ids), 5000)
    ) == len(ids)
    assert interrupted
