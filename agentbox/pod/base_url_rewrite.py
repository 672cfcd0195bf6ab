"""Keeping documents that spell out the box's URL working when the box goes by another name.

Such a document is stored as it came, beside the URLs that meant this box at the time.
"""

import re
from collections.abc import Iterable, Sequence

from agentbox.identity.did import did
from agentbox.pod import paths
from agentbox.pod.store import Resource


def bases_in(
    body: bytes | None, written_by: str, current: Sequence[str], former: Sequence[str]
) -> str:
    """What to store beside a body; one too large to search is taken to have them all."""
    known = dict.fromkeys([*current, *former])
    if body is None:
        return " ".join(known)
    found = [base for base in known if f"{base}/".encode() in body]
    if retired := [base for base in found if base not in current]:
        return " ".join(retired)  # It must be rewritten under every current URL.
    return " ".join(dict.fromkeys([written_by, *found])) if found else ""


def has_moved(resource: Resource, base: str) -> bool:
    return bool(resource.bases) and base not in resource.bases.split()


def rebased(body: bytes, resource: Resource, base: str) -> bytes:
    """The body, with its pod IRIs under the name by which the box is reached now."""
    if not has_moved(resource, base):
        return body
    former = "|".join(map(re.escape, resource.bases.split()))
    return re.sub(f"(?:{former})(?=/pods/)".encode(), lambda _: base.encode(), body)


def portable_agent(iri: str, bases: Iterable[str]) -> str:
    """The WebID in a pod of this box is another name for its owner's DID."""
    where = paths.locate(iri, bases)
    return did(where.pod) if where and iri == where.root + paths.WEBID else iri


def portable_group(iri: str, bases: Iterable[str]) -> str:
    where = paths.locate(iri, bases)
    return where.name + "".join(iri.partition("#")[1:]) if where else iri
