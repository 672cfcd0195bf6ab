"""One page of a container's members, in the order in which a person looks for them."""

import re
import unicodedata
from collections.abc import AsyncIterable, Awaitable, Callable, Sequence
from heapq import nsmallest
from urllib.parse import unquote

from agentbox.api.pod_browser import ListedMember, MemberPage
from agentbox.pod import paths
from agentbox.pod.listing import Row

EXCERPT_CHARACTERS = 120
_NUMBER = re.compile("[0-9]+")

Place = tuple[bool, str, str]
TextOf = Callable[[Row], Awaitable[str]]
"""What a member says, if it is a note. A note's name tells a person nothing."""


async def page(
    batches: AsyncIterable[Sequence[Row]],
    text_of: TextOf,
    container: str,
    query: str,
    after: str,
    limit: int,
) -> MemberPage:
    """It holds one batch and one page at a time, however many members there are."""
    wanted = [_searchable(part) for part in query.split()]
    start = _place(after.removeprefix(container)) if after else (False, "", "")
    best: list[tuple[Place, Row]] = []
    total = 0
    async for batch in batches:
        matching = [row for row in batch if not wanted or await _matches(row, text_of, wanted)]
        total += len(matching)
        placed = ((_place(row[0]), row) for row in matching)
        best = nsmallest(limit + 1, [*best, *(each for each in placed if each[0] > start)])
    members = [
        ListedMember(container + row[0], *row[1:], _start_of(await text_of(row)))
        for _, row in best[:limit]
    ]
    return MemberPage(members, total, members[-1].path if best[limit:] else None)


async def _matches(row: Row, text_of: TextOf, wanted: Sequence[str]) -> bool:
    text = _searchable(f"{unquote(row[0])} {await text_of(row)}")
    return all(part in text for part in wanted)


def _start_of(text: str) -> str:
    line = " ".join(text.split())
    return line[:EXCERPT_CHARACTERS] + "…" * (len(line) > EXCERPT_CHARACTERS)


def _searchable(text: str) -> str:
    """Without case or accents. Signs stay, unlike in `words`, so `.md` and `c++` are found."""
    if text.isascii():
        return text.lower()
    apart = unicodedata.normalize("NFKD", text).casefold()
    return "".join(character for character in apart if not unicodedata.combining(character))


def _place(name: str) -> Place:
    """Containers come first, and photo-9 before photo-10."""
    shown = _searchable(unquote(name.removesuffix("/")))
    return not paths.is_container(name), _NUMBER.sub(lambda n: n[0].zfill(20), shown), name
