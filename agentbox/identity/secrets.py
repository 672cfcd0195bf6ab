"""API keys and the like, one owner-only file each. They never leave through the API."""

from contextlib import suppress
from pathlib import Path

from agentbox.config.agents import VARIABLE_NAME, VARIABLE_NAME_RULE
from agentbox.errors import Invalid, NotFound
from agentbox.home import Home, write_private
from agentbox.identity.secret_copies import remove_copies_everywhere


class Secrets:
    def __init__(self, home: Home) -> None:
        self._home = home

    def names(self) -> list[str]:
        return sorted(path.name for path in self._home.secrets.glob("[A-Z_]*"))

    def get(self, name: str) -> str | None:
        with suppress(FileNotFoundError):
            return self._file(name).read_text(encoding="utf-8")
        return None

    def set(self, name: str, value: str) -> None:
        path = self._file(name)
        value = value.strip()
        if not value or not value.isprintable():
            raise Invalid("A secret is one line of text. Type it, or pipe it to standard input.")
        self._home.make()
        self._home.secrets.mkdir(0o700, exist_ok=True)
        self._remove_copies(name)
        write_private(path, value)

    def remove(self, name: str) -> None:
        self._remove_copies(name)
        try:
            self._file(name).unlink()
        except FileNotFoundError:
            raise NotFound("No secret has that name. `agentbox secret list` shows them.") from None

    def _remove_copies(self, name: str) -> None:
        """Before the value is gone, since only that tells a copy from another key's file."""
        with suppress(UnicodeDecodeError):  # A damaged secret can still be replaced or removed.
            if value := self.get(name):
                remove_copies_everywhere(self._home, value)

    def _file(self, name: str) -> Path:
        name = name.strip().upper()
        if not VARIABLE_NAME.fullmatch(name):
            raise Invalid(
                f"A secret's name is {VARIABLE_NAME_RULE}; its value goes to standard input."
            )
        return self._home.secrets / name
