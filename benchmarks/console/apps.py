"""Solid apps. There is one for each ten items, which is still more than anyone has."""

from agentbox.api.apps import AddScript, Place, Reach


def fill(box, count):
    for number in range(max(1, count // 10)):
        box.call(AddScript(f"script {number}", Reach((Place("/"),))))
    return {"apps": "[aria-label=apps] [data-row]"}
