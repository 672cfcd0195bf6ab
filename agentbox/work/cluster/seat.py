"""A check's share of one node, and the talk with the program there."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from agentbox.work.cluster import messages
from agentbox.work.cluster.link import Link, NodeFault, RayNode

_WHY_CHARACTERS = 400


@dataclass
class Seat:
    link: Link
    number: int

    async def take(self, cpus: int, memory_mb: int, where: str) -> RayNode:
        """It waits for a node with room."""
        node_id = str(await self.link.ask("open", self.number, cpus, memory_mb, where))
        known = (node for node in self.link.nodes if node.id == node_id)
        return next(known, RayNode(node_id, "a new node", cpus, memory_mb))

    async def give(self, order: messages.Order) -> messages.FromNode:
        """Another version is told nothing, since it might judge by other rules."""
        ours = await asyncio.to_thread(messages.version)
        cure = f"Install the box's agentbox, {ours}, in the Python that runs Ray there."
        greeting = await self.link.ask("exchange", self.number, b"")
        if not isinstance(greeting, bytes):
            why = f"{greeting!s:.{_WHY_CHARACTERS}}"
            raise NodeFault(f"Its agentbox is missing, too old or broken ({why}). {cure}")
        if (theirs := greeting.decode(errors="replace")) != ours:
            raise NodeFault(f"It has agentbox {theirs:.40}. {cure}")
        return await self.exchange(messages.encode(order))

    async def exchange(self, data: bytes = b"") -> messages.FromNode:
        """Send this, if anything, and wait for the node's next message."""
        reply = await self.link.ask("exchange", self.number, data)
        if not isinstance(reply, bytes):
            why = f"{reply or 'it was killed'!s:.{_WHY_CHARACTERS}}"
            raise NodeFault(f"The check's program ended there ({why}).")
        try:
            said: messages.FromNode = await asyncio.to_thread(
                messages.decode, reply, messages.FromNode
            )
        except (ValueError, RecursionError):
            raise NodeFault("Its answer cannot be read. Install agentbox there again.") from None
        if isinstance(said, messages.Unfit):
            raise NodeFault(said.why[:_WHY_CHARACTERS])
        return said


@contextmanager
def seat_on(link: Link) -> Iterator[Seat]:
    """Leaving it ends whatever runs there."""
    seat = Seat(link, next(link.numbers))
    try:
        yield seat
    finally:
        link.tell("close", seat.number)
