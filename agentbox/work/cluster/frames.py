"""Messages on a pipe, each behind its length. Every version must frame them alike."""

import asyncio

from agentbox.errors import TooLarge

LONGEST_FRAME_BYTES = 256 << 20


def framed(data: bytes) -> bytes:
    return len(data).to_bytes(8) + data


async def read_frame(stream: asyncio.StreamReader) -> bytes:
    """Raises `EOFError` once the other side has gone."""
    size = int.from_bytes(await stream.readexactly(8))
    if size > LONGEST_FRAME_BYTES:
        raise TooLarge(f"A message may hold {LONGEST_FRAME_BYTES >> 20} MiB.")
    return await stream.readexactly(size)
