"""What the blocking and the asyncio client share."""

import os
from typing import Self

from agentbox.errors import Invalid, Unavailable
from agentbox.home import TOKEN_VARIABLE, URL_VARIABLE, Home
from agentbox.identity.keystore import KeyStore
from agentbox.nostr import nip98
from agentbox.nostr.keys import Signer
from agentbox.urls import typed_url

JSON = {"Content-Type": "application/json"}


class BaseClient:
    def __init__(self, url: str, credential: Signer | str | None = None) -> None:
        """The credential is a key that signs each request, or an agent's bearer token."""
        self.url = typed_url("The box's address", url)
        self.credential = credential

    @classmethod
    def local(cls, home: Home | None = None) -> Self:
        """The operator's client for the box that runs in a home."""
        home = home or Home.default()
        if (url := home.running_url()) is None:
            raise Unavailable(f"No box is running in {home.path}. Start it with `agentbox up`.")
        return cls(url, KeyStore(home).operator)

    @classmethod
    def from_environment(cls) -> Self | None:
        """The client of the agent whose token is in the environment, if one is."""
        url, token = (os.environ.get(name, "").strip() for name in (URL_VARIABLE, TOKEN_VARIABLE))
        if url and not token:
            raise Invalid(
                f"{URL_VARIABLE} needs {TOKEN_VARIABLE}. Get one with `agentbox token create`."
            )
        return cls(url or cls.local().url, token) if token else None

    def _authorization(self, method: str, target: str, body_sha256: str) -> dict[str, str]:
        if isinstance(self.credential, Signer):
            url = self.url + target
            return {"Authorization": nip98.authorization(self.credential, method, url, body_sha256)}
        return {"Authorization": f"Bearer {self.credential}"} if self.credential else {}

    def _unreachable(self, error: Exception) -> Unavailable:
        return Unavailable(f"The box at {self.url} did not answer ({error}). Is it still running?")
