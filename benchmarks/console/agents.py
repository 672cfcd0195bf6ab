"""An agent's memories."""

from agentbox.api.memory import ListRemembered
from tests.console import history


def fill(box, count):
    history.while_stopped(box, history.add_memories, count)
    while box.call(ListRemembered(limit=1)).incomplete:  # It waits for the index.
        pass
    return {
        "agents": "[aria-label=agents] [data-row]",
        "agents/assistant/memories": "[aria-label=memories] [data-row]",
    }
