"""A box's card: who it is and where, signed by its operator and countersigned by each agent."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from agentbox.api.mesh import Peer
from agentbox.config.agents import AGENT_NAME
from agentbox.config.section import BadSetting, base_url
from agentbox.core.addresses import Addresses, relay_url
from agentbox.errors import Invalid
from agentbox.nostr.event import Event, encode, sign, verify
from agentbox.nostr.keys import Signer, verify_signature
from agentbox.nostr.kinds import APP_DATA

TAGS = [["d", "agentbox-peer-card"]]
MAX_URLS = 16
MAX_AGENTS = 200

_Urls = Annotated[list[Annotated[str, Meta(max_length=500)]], Meta(max_length=MAX_URLS)]


class _Agent(Struct):
    name: str
    key: str
    sig: str


class _Content(Struct):
    agents: Annotated[list[_Agent], Meta(max_length=MAX_AGENTS)]
    urls: _Urls
    relays: _Urls
    pod: Annotated[str, Meta(max_length=600)]
    revision: int = 0
    """Orders the cards of one box: milliseconds, or more if the clock has been set back."""


def make(
    operator: Signer,
    agents: Mapping[str, Signer],
    addresses: Addresses,
    urls: Sequence[str],
    other_relays: Sequence[str],
    revision: int,
) -> Event:
    digest = _consent(operator.pubkey)
    content = _Content(
        agents=[_Agent(name, key.pubkey, key.sign(digest)) for name, key in agents.items()],
        urls=list(urls),
        relays=list(dict.fromkeys(map(relay_url, [*urls, *other_relays]))),
        pod=addresses.pod(operator.pubkey),
        revision=revision,
    )
    return sign(operator, APP_DATA, encode(content).decode(), TAGS)


def read(alias: str, fields: Any) -> tuple[Peer, int]:
    """The peer that a card describes, and the card's revision."""
    try:
        event = msgspec.convert(fields, Event)
        verify(event)
        if (event.kind, event.tags) != (APP_DATA, TAGS):
            raise Invalid("it is another kind of event")
        content = msgspec.json.decode(event.content, type=_Content)
        for agent in content.agents:
            _check_agent(agent, event.pubkey)
        peer = Peer(
            alias=alias,
            operator=event.pubkey,
            agents={agent.name: agent.key for agent in content.agents},
            urls=[base_url("address", url) for url in content.urls],
            relays=[relay_url(base_url("address", url)) for url in content.relays],
            pod=base_url("address", content.pod) + "/",
        )
    except BadSetting as bad:
        raise _no_card(f"each address {bad.problem}") from None
    except (ValueError, RecursionError) as error:
        raise _no_card(str(error)) from None
    return peer, content.revision


def _check_agent(agent: _Agent, operator: str) -> None:
    """Without its signature, a card could claim anyone's key, and be handed that key's mail."""
    if not AGENT_NAME.fullmatch(agent.name):
        raise Invalid(f"{agent.name!r:.40} is no agent name")
    if not verify_signature(_consent(operator), agent.key, agent.sig):
        raise Invalid(f"the agent {agent.name} has not countersigned it")


def _consent(operator: str) -> bytes:
    return sha256(f"agentbox:card:{operator}".encode()).digest()


def _no_card(cause: str) -> Invalid:
    return Invalid(
        f"That is not a valid card: {cause:.200}. Give what `agentbox peer card` printed."
    )
