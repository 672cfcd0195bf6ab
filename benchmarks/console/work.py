"""The board, and one task's page."""

from agentbox.api.work import ListTasks
from tests.console.fill import tasks


def fill(box, count):
    tasks(box, count)
    (latest,) = box.call(ListTasks(limit=1))
    return {"work": ".work-card", f"work/{latest.id}": ".task-timeline"}
