"""How well an agent recalls, on LoCoMo, and how long a turn's context takes with many items.

    python -m benchmarks.recall LOCOMO [--model NAME] [--items N] [--no-captions]

LOCOMO is data/locomo10.json of github.com/snap-research/locomo (Maharana and others, 2024), whose
authors marked the turns that answer each question. Each conversation is put in the pod as one
agent's transcripts, where a message is "NAME: TEXT [A PHOTO'S CAPTION]". Each question goes to the
search that `agentbox memory search` uses. The figure is the share of a question's evidence among
the first ten results, without category 5, whose questions have no answer. The ranking was tuned on
the first five conversations only.

For the timing, one agent gets the conversations over and over, and is asked their questions.
"""

import argparse
import json
import re
import statistics
import tempfile
import time
from datetime import UTC, datetime
from itertools import count, cycle
from pathlib import Path

import apsw

from agentbox.agents.chat.senders import chat_request
from agentbox.agents.conversations import records
from agentbox.agents.files.question import Question
from agentbox.agents.runtimes.base import Turn
from agentbox.agents.turns.handler import TurnHandler
from agentbox.api.agents import AddAgent
from agentbox.api.memory import SearchRemembered
from agentbox.config.agents import AgentSettings
from agentbox.identity.did import did
from agentbox.recall.passages import name_of
from agentbox.times import utc
from tests.support.box import ThreadedBox

TUNED_ON = 5


def sessions(sample, captions):
    """Each as its time and its turns. A turn is an id, whether the first speaker's, and a text."""
    talk = sample["conversation"]
    for number in count(1):
        if (turns := talk.get(f"session_{number}")) is None:
            return
        at = datetime.strptime(
            talk[f"session_{number}_date_time"] + " Z", "%I:%M %p on %d %B, %Y %z"
        )
        said = []
        for turn in turns:
            photo = f" [{turn['blip_caption']}]" if captions and "blip_caption" in turn else ""
            text = f"{turn['speaker']}: {turn['text']}{photo}"
            said.append((turn["dia_id"], turn["speaker"] == talk["speaker_a"], text))
        yield at.astimezone(UTC), said


def questions(sample, known):
    for asked in sample["qa"]:
        evidence = set(re.findall(r"D\d+:\d+", " ".join(asked["evidence"]))) & known
        if asked["category"] != 5 and evidence:
            yield asked["question"], evidence


def store(box, agent, number, at, turns):
    """Gives each turn's id by the key under which it is found."""
    operator, own = did(box.operator.pubkey), did(box.agent(agent).pubkey)
    page = records.Page(conversation="urn:x:c", agent=own, owner_did=own, audience=operator)
    path = f"{records.sessions(agent)}{number:06}.jsonld"
    keys = {}
    for turn, is_first, text in turns:
        author = operator if is_first else own
        said = records.Message(
            id=f"urn:x:{turn}", author=author, content=text, published=utc(at.timestamp())
        )
        page.messages.append(said)
        keys[f"{path}#{name_of(said)}"] = turn
    key = box.operator.pubkey
    box.inside(box.parts.pods.write(key, key, path, records.pretty(page)))
    return keys


def wait_until_indexed(box, agent):
    while box.call(SearchRemembered("anything", agent)).incomplete:
        pass
    db = apsw.Connection(str(box.home.database), flags=apsw.SQLITE_OPEN_READONLY)
    behind = "SELECT (SELECT count() FROM memory_entries) - (SELECT count() FROM memory_vectors)"
    while box.parts.core.settings.harness.embedding_model and db.execute(behind).get:
        time.sleep(1)


def shares(box, sample, captions):
    """For each question, its evidence's share in our results and in plain BM25's."""
    agent = box.call(AddAgent(sample["sample_id"], AgentSettings())).name
    plain = apsw.Connection("")
    plain.execute("CREATE VIRTUAL TABLE t USING fts5 (turn UNINDEXED, text, tokenize = porter)")
    keys = {}
    for number, (at, turns) in enumerate(sessions(sample, captions)):
        keys |= store(box, agent, number, at, turns)
        plain.executemany("INSERT INTO t VALUES (?, ?)", [(turn, text) for turn, _, text in turns])
    wait_until_indexed(box, agent)
    for question, evidence in questions(sample, set(keys.values())):
        ours = {keys[found.key] for found in box.call(SearchRemembered(question, agent)).results}
        query = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", question))
        rows = plain.execute("SELECT turn FROM t(?) ORDER BY rank LIMIT 10", [query])
        yield [len(evidence & found) / len(evidence) for found in (ours, {t for (t,) in rows})]


def measure_recall(box, samples, captions):
    for title, half in (("tuned on", samples[:TUNED_ON]), ("held out", samples[TUNED_ON:])):
        found = [pair for sample in half for pair in shares(box, sample, captions)]
        ours, plain = map(statistics.mean, zip(*found, strict=True))
        print(
            f"{title}: {ours:.3f} of {len(found)} questions' evidence; BM25 {plain:.3f}", flush=True
        )


def measure_context(box, samples, items):
    stored = 0
    every_session = [session for sample in samples for session in sessions(sample, True)]
    for number, (at, turns) in enumerate(cycle(every_session)):
        stored += len(store(box, "assistant", number, at, turns[: items - stored]))
        if stored == items:
            break
    began = time.perf_counter()
    wait_until_indexed(box, "assistant")
    print(f"indexed {items:,} items in {time.perf_counter() - began:.0f} s", flush=True)
    asked = [each["question"] for sample in samples for each in sample["qa"]][::7]
    chatty = [text for _, turns in every_session for *_, text in turns][::20]
    first, _ = box.restart().inside(time_context(box, asked[0]))
    print(f"the first context after a start: {first:.0f} ms")
    wait_until_indexed(box, "assistant")
    for title, texts in (("a question", asked), ("a chat message", chatty)):
        wall, cpu = zip(*(box.inside(time_context(box, text)) for text in texts), strict=True)
        print(
            f"context for {title}: median {statistics.median(wall):.1f} ms, "
            f"p95 {statistics.quantiles(wall, n=20)[-1]:.1f}; CPU {statistics.median(cpu):.1f}"
        )


async def time_context(box, text):
    core = box.parts.core
    handler = next(part for part in box.parts.parts if isinstance(part, TurnHandler))
    request = chat_request(core, core.operator, core.agent_key("assistant"), text)
    turn = Turn(request, "new", [], Question(text), emit=None, acting=None, permit=None)
    wall, cpu = time.perf_counter(), time.process_time()
    await handler.runtimes.add_context(turn, AgentSettings().recall_tokens)
    return (time.perf_counter() - wall) * 1000, (time.process_time() - cpu) * 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("locomo", type=Path)
    parser.add_argument("--model", help="an embedding model, for search by meaning too")
    parser.add_argument("--items", type=int, default=100_000, help="for the timing; 0 skips it")
    parser.add_argument("--no-captions", action="store_true", help="leave out those of photos")
    options = parser.parse_args()
    samples = json.loads(options.locomo.read_text())
    config = '[operator]\ntime_zone = "UTC"\n'
    config += f'[harness]\nembedding_model = "{options.model}"' if options.model else ""
    with tempfile.TemporaryDirectory() as folder:
        box = ThreadedBox(Path(folder, "home"), config).start()
        try:
            measure_recall(box, samples, not options.no_captions)
            if options.items:
                measure_context(box, samples, options.items)
        finally:
            box.stop()


if __name__ == "__main__":
    main()
