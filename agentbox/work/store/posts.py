"""Posting a task once, however often a client that lost the answer sends its request."""

from collections.abc import Callable
from hashlib import sha256

import msgspec

from agentbox.api.work import PostTask
from agentbox.storage.database import Transaction


def once(tx: Transaction, caller: str, order: PostTask, post: Callable[[], str]) -> str:
    """The task's id. A request that differs in anything is another, whatever its key."""
    if not order.key:
        return post()
    request = sha256(msgspec.json.encode([caller, order])).digest()
    task = tx.execute("SELECT task FROM work_posts WHERE request = ?", (request,)).get
    if task is None:
        task = post()
        tx.execute("INSERT INTO work_posts (request, task) VALUES (?, ?)", (request, task))
    return str(task)
