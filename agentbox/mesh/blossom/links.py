"""Which links are the box's own, and which an agent may attach."""

import re
from collections.abc import Iterable
from contextlib import suppress

from agentbox.core.core import Core
from agentbox.core.outbound import http_url
from agentbox.errors import Forbidden, Invalid
from agentbox.mesh.protocol import attachments, envelope
from agentbox.nostr.event import Rumor

_PATH = re.compile(r"(?:/files/(?P<secret>[\w-]{22}))?/(?P<sha256>[0-9a-f]{64})(?:\.[\w.]+)?")


def blossom_link(bases: Iterable[str], link: str) -> re.Match[str] | None:
    """Its `sha256` and any `secret`, if it leads to a file at one of these. Apps add a query."""
    url = str(http_url(link).with_query(None).with_fragment(None))
    return next(filter(None, (_PATH.fullmatch(url.removeprefix(base)) for base in bases)), None)


def check_attachments(core: Core, rumor: Rumor) -> None:
    """A box downloads what is attached, so a link that a model made up could carry data out."""
    if core.agent_name(rumor.pubkey) is None:
        return
    _, files = attachments.of_message(rumor)
    with suppress(Invalid):  # Its recipient refuses it too.
        if parsed := envelope.parse(rumor.content):
            files = attachments.of_envelope(parsed.body)
    for file in files:
        if not blossom_link(core.addresses.bases, file.source["url"]):
            raise Forbidden("An agent can attach only this box's files. Put the link in the text.")
