"""The secret keys of the operator and the agents, one owner-only file each."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from agentbox.errors import AgentboxError, Conflict, Invalid, NotFound
from agentbox.home import Home, sync, write_private
from agentbox.identity.did import did
from agentbox.nostr import nip19
from agentbox.nostr.keys import HEX_32, SecretKey

if TYPE_CHECKING:  # Every command reads a key, and few need SQLite.
    import apsw

_HOLDERS = """
SELECT key, role, scope FROM grants
WHERE role IN ('operator', 'agent') AND CAST(record AS TEXT) ->> 'revoked_at' IS NULL
"""


class KeyStore:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._agents: dict[str, SecretKey] = {}
        self._operator_file = home.keys / "operator.nsec"

    @cached_property
    def operator(self) -> SecretKey:
        if not (self._operator_file.exists() or self._home.database.exists()):
            raise NotFound(f"There is no box in {self._home.path} yet. Run `agentbox up`.")
        return _read(self._operator_file)

    def ensure_operator(self, imported: SecretKey | None = None) -> None:
        """Give a new home its operator. Everything stored hangs on that key, so it stays."""
        if not self._operator_file.exists():
            if self._home.database.exists() and imported is None:
                raise Conflict(
                    f"{self._operator_file} is missing, though this home has data. "
                    "Bring the key back with `agentbox key import`."
                )
            self._write(self._operator_file, imported or SecretKey.generate())
        elif imported and imported.pubkey != self.operator.pubkey:
            raise Conflict(
                f"{self._home.path} already has an operator, whose key owns its data. Import into "
                "a new AGENTBOX_HOME, or let the other key in with `agentbox pair`."
            )

    def agent(self, name: str) -> SecretKey:
        """An agent's key, which is made on first use."""
        if name not in self._agents:
            if not (path := self.agent_file(name)).exists():
                self._write(path, SecretKey.generate())
            self._agents[name] = _read(path)
        return self._agents[name]

    def stored_agent(self, name: str) -> SecretKey:
        """The key of an agent that exists, for which a new one would be no use."""
        return _read(self.agent_file(name))

    def faults(self, db: "apsw.Connection") -> list[str]:
        """What is wrong with the keys that a database's operator and agents need."""
        faults = []
        for pubkey, role, name in db.execute(_HOLDERS):
            path = self._operator_file if role == "operator" else self.agent_file(str(name))
            try:
                if _read(path).pubkey != pubkey:
                    faults.append(
                        f"The data in {self._home.database} belongs to {did(str(pubkey))}, not to "
                        f"the key in {path}. Put the right database back, or move that key away "
                        f"and {_cure(path)}."
                    )
            except (AgentboxError, OSError) as error:
                faults.append(str(error))
        return faults

    def agent_file(self, name: str) -> Path:
        return self._home.keys / f"agent-{name}.nsec"

    def load_agents(self) -> list[SecretKey]:
        """Those of removed agents too, whose last mail may still be queued."""
        files = self._home.keys.glob(self.agent_file("*").name)
        return [self.agent(file.stem.removeprefix("agent-")) for file in files]

    def _write(self, path: Path, key: SecretKey) -> None:
        self._home.keys.mkdir(0o700, exist_ok=True)
        write_private(path, nip19.encode("nsec", key.secret) + "\n")
        sync(self._home.path)


def parse_secret(text: str, password: Callable[[], str]) -> SecretKey:
    """A secret key as people keep it: nsec, hex, or ncryptsec with its password."""
    key = text.strip().lower().removeprefix("nostr:")
    if key.startswith("ncryptsec1"):
        from agentbox.nostr import nip49

        return nip49.decrypt(key, password())
    if key.startswith("nsec1"):
        return SecretKey(nip19.decode("nsec", key))
    if HEX_32.fullmatch(key):
        return SecretKey(bytes.fromhex(key))
    raise Invalid("That is not a secret key. Give an nsec, an ncryptsec or 64 hex digits.")


def _read(path: Path) -> SecretKey:
    try:
        return SecretKey(nip19.decode("nsec", path.read_text(encoding="utf-8-sig").strip()))
    except FileNotFoundError:
        raise NotFound(f"{path} is missing. To cure that, {_cure(path)}.") from None
    except ValueError:
        raise Invalid(f"{path} holds no valid nsec. Move it away, and {_cure(path)}.") from None


def _cure(path: Path) -> str:
    by_import = ", or run `agentbox key import`" if path.stem == "operator" else ""
    return f"copy the right file from a backup{by_import}"
