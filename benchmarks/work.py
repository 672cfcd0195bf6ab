"""What a View, an admission, `task ready` and a trace cost with 1,000 tasks stored, and 100,000.

    python -m benchmarks.work DIR [TASKS] [--fill-only]

DIR keeps the two homes, so filling happens once, and goes on where it was stopped. Of each ten
tasks, two are verified and stamped, all for one worker; two wait for the timed agent; two are
closed; one is blocked; and three are ready. Both boxes run as `agentbox up`, and take turns.
"""

import asyncio
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from agentbox import box as boxes
from agentbox.api import work as api
from agentbox.api import work_records as said
from agentbox.api.work_evidence import PresentRecords, TraceTask
from agentbox.api.work_view import TakeView
from agentbox.client import Client
from agentbox.home import Home
from tests.support.box import BoxProcess
from tests.work.scenes import Scene

ROUNDS, COMMANDS = 200, 7


def verified_task():
    scene = Scene()
    for role in ("worker", "rival"):
        scene.say(role, said.Bid)
    return PresentRecords([record.event for record in scene.to_the_end().records])


async def fill(home, size):
    async def ten():
        ids = [(await call(api.PostTask(f"Task {n}", priority=n % 4))).id for n in range(7)]
        await call(api.PostTask("Blocked", blocked_by=(ids[6],)))
        for task in ids[:2]:
            await call(api.AssignTask(task, "assistant"))
        for task in ids[2:4]:
            await call(api.DecideTask(task, "close"))
            await call(verified_task())

    async with boxes.running(home, 0) as box:
        core = box.core

        def call(operation):
            return core.operations.call(core.operator, operation)

        def count(table):
            return core.db.reader.execute(f"SELECT count(*) FROM {table}").get

        while (stored := count("work_tasks")) < size:
            await asyncio.gather(*(ten() for _ in range(min(50, (size - stored + 9) // 10))))
        while count("jobs WHERE kind = 'copy-to-pod'"):  # The copies in the pod.
            await asyncio.sleep(0.2)


def one_round(box, operator, agent, times):
    def timed(name, call, operation):
        started = time.perf_counter()
        result = call(operation)
        times[name].append(1000 * (time.perf_counter() - started))
        return result

    view = timed("View", agent, TakeView())
    receipt = timed("admission of an Intent", agent, view.intent("note", "Progress"))
    assert receipt.outcome == "accepted", receipt.reason
    assert len(timed("ready, 100 tasks", operator, api.ListReady())) == 100
    task = operator(api.ListTasks(status="accepted", limit=1))[0].id
    assert timed("trace", operator, TraceTask(task)).consequences
    timed("post", operator, api.PostTask("Another"))
    if len(times["trace"]) <= COMMANDS:
        for words in (["task", "ready"], ["task", "post", "Another"], ["trace", task]):
            name = " ".join(["`agentbox", *words[: 2 if words[0] == "task" else 1]]) + "`"
            timed(name, lambda words: box.cli(*words), words)


def main(folder, *options):
    sizes = (1000, int(next(filter(str.isdigit, options), 100_000)))
    for size in sizes:
        asyncio.run(fill(Home(Path(folder, str(size))), size))
    if "--fill-only" in options:
        return
    running = [BoxProcess(Path(folder, str(size))).start() for size in sizes]
    try:
        sides = [
            (box, Client(box.url, box.operator), Client(box.url, box.agent()), defaultdict(list))
            for box in running
        ]
        for _ in range(ROUNDS):
            for side in sides:
                one_round(*side)
    finally:
        for box in running:
            box.stop()
    small, large = (side[-1] for side in sides)
    print(f"{'median, ms':26}{sizes[0]:>9,}{sizes[1]:>9,}    ratio")
    for name in small:
        few, many = median(small[name]), median(large[name])
        print(f"{name:26}{few:9.2f}{many:9.2f}{many / few:9.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
