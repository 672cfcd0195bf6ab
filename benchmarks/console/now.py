"""As many posted tasks as items, each of which is an event, and a notice for each hundred."""

from agentbox.api.notices import Notify
from tests.console.fill import tasks


def fill(box, count):
    tasks(box, count)
    for number in range(count // 100):
        box.call(Notify(f"Backup {number} is **done**."))
    return {"now": "[aria-label=events] [data-row]"}
