"""The keys in a server's settings: taking them out, filling them in, and hiding them after."""

import json
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

from msgspec.structs import replace

from agentbox.config.mcp import REFERENCE, McpServerSettings
from agentbox.core.core import Core
from agentbox.core.privacy import MASK, PrivacyFilter
from agentbox.errors import Unavailable

STORED_PREFIX = "MCP_"
"""So that a server's OPENAI_API_KEY is not taken for the box's own."""
_NAMES_A_KEY = re.compile(
    r"(?i)(key|token|secret|pass(word|wd|phrase)?|pwd|auth(orization)?|credentials?|cookies?"
    r"|bearer|dsn|sig(nature)?|(^|[^a-z])(pat|pin|pw))([_-]?(\d+|b(ase)?64|json|hex|value))?$"
)
_SETTING = re.compile(r"(?i)true|false|yes|no|on|off|none|auto|oauth2?|bearer|basic|\d{1,3}")
_RANDOM = re.compile(
    r"(?<![A-Za-z0-9])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{16,}|[0-9a-f-]{36}"
)
_PLACEHOLDER = re.compile(r"(?i)<[^<>]+>|(your|insert|replace)[_ -][a-z_ -]+|[a-z_ -]+[_ -]here")
_FILE = re.compile(r"~?/.*\.[a-z]{2,5}")
_SCHEME = re.compile(r"(?i)(bearer|basic|token|apikey) +(?=\S)")
_PAIR = re.compile(r"(?s)(?P<label>-{0,2}[A-Za-z][\w.-]*)(?P<sign>=|: *(?!//))(?P<value>.+)")
_URL = re.compile(r"(?i)[a-z][a-z0-9+:.-]*://\S+")
_IN_A_URL = re.compile(
    r"(?<=://)(?P<user>[^/?#:]*:)?(?P<login>[^/?#]+)(?=@)"
    r"|(?<=[?&;])(?P<label>[\w.-]+)=(?P<value>[^&#;]+)"
    r"|(?<=[^/]/)(?P<segment>[^/?#;]+)"
)
# In JSON, and in a connection string such as Server=db;Password=x.
_IN_A_TEXT = re.compile(
    r'"(?P<label>[\w.-]+)"\s*:\s*"(?P<value>(?:[^"\\]|\\.)++)(?=")'
    r"|(?<![\w.-])(?P<name>[\w.-]++)=(?P<setting>[^;=][^;]*)"
)
_PACKAGE = re.compile(r".*@sha256:\w+|git\+.*[@#][0-9a-f]+")
_SHORTEST_HIDDEN = 4
_shapes = PrivacyFilter()


@dataclass
class KeyRemover:
    """Puts `${NAME}` in the place of each key. A user name or an address is no key, and stays:
    were it a secret, the privacy filter would refuse each answer that mentions it."""

    server: str
    stored: Callable[[str], str | None]
    """Gives the present value of a secret."""
    replaceable: frozenset[str] = frozenset()
    """The secrets that only this server uses, and that a new key may overwrite."""
    taken: dict[str, str] = field(default_factory=dict)
    """The keys that were found, by the name under which each is to be stored."""

    def clean(self, settings: McpServerSettings) -> McpServerSettings:
        return replace(
            settings,
            command=(*settings.command[:1], *self._arguments(settings.command[1:])),
            url=self._url(settings.url),
            env={name: self._value(name, value) for name, value in settings.env.items()},
            headers={name: self._value(name, value) for name, value in settings.headers.items()},
        )

    def _arguments(self, words: tuple[str, ...]) -> Iterable[str]:
        for before, word in zip(("", *words), words, strict=False):
            is_its_value = before.startswith("-") and "=" not in before and not word.startswith("-")
            yield self._argument(before if is_its_value else "", word)

    def _argument(self, option: str, word: str) -> str:
        pair = _PAIR.fullmatch(word)
        if pair and not _NAMES_A_KEY.search(option) and not _URL.fullmatch(word):
            value = self._argument(pair["label"], pair["value"])
            return pair["label"] + pair["sign"] + value
        return word if _PACKAGE.fullmatch(word) else self._value(option, word)

    def _value(self, label: str, value: str) -> str:
        if _URL.fullmatch(value) and not _NAMES_A_KEY.search(label):
            return self._url(value)
        if not _NAMES_A_KEY.search(label) and (value.startswith("{") or ";" in value):
            value = _IN_A_TEXT.sub(self._member, value)
        scheme = _SCHEME.match(value)
        start = scheme.end() if scheme else 0
        if _is_key(label, value[start:]) or (scheme and not REFERENCE.search(value)):
            return value[:start] + self._reference(label, value[start:])
        return value

    def _member(self, found: re.Match[str]) -> str:
        value = found["value"] or found["setting"]
        cleaned = self._value(found["label"] or found["name"], value)
        return found[0].removesuffix(value) + cleaned

    def _url(self, url: str) -> str:
        def without_key(found: re.Match[str]) -> str:
            part = next(name for name in ("login", "value", "segment") if found[name])
            label = "password" if found["user"] else found["label"] or ""
            if not _is_key(label, found[part]):
                return found[0]
            return found[0].removesuffix(found[part]) + self._reference(label, found[part])

        return _IN_A_URL.sub(without_key, url)

    def _reference(self, label: str, key: str) -> str:
        words = re.findall("[A-Z0-9]+", label.upper()) or ["KEY"]
        server = re.findall("[A-Z0-9]+", self.server.upper())
        prefix = [word for word in server if word not in words]
        stem = (STORED_PREFIX + "_".join(prefix + words))[:60]
        key = key.strip()
        if _PLACEHOLDER.fullmatch(key):  # From a README. The check says which secret to set.
            return f"${{{stem}}}"
        name, number = stem, 1
        while not self._is_free(name, key):
            number += 1
            name = f"{stem}_{number}"
        self.taken[name] = key
        return f"${{{name}}}"

    def _is_free(self, name: str, key: str) -> bool:
        if name in self.taken:
            return self.taken[name] == key
        return name in self.replaceable or self.stored(name) in (None, key)


def _is_key(label: str, value: str) -> bool:
    if REFERENCE.search(value):
        return _shapes.find(value) is not None
    is_a_path = _FILE.fullmatch(value) or (value.startswith("/") and os.path.exists(value))  # noqa: PTH110
    if not value.strip() or _SETTING.fullmatch(value) or is_a_path:
        return False
    if _NAMES_A_KEY.search(label) or _shapes.mask(value) != value:
        return True
    is_an_id = re.search(r"(?i)(^|[^a-z])(ids?|ref)$", label)
    return bool(_RANDOM.search(value) and not is_an_id)


def references(settings: McpServerSettings) -> set[str]:
    texts = (*settings.command, settings.url, *settings.env.values(), *settings.headers.values())
    return {found["name"].upper() for text in texts for found in REFERENCE.finditer(text)}


@dataclass
class Filled:
    """A server's settings with the values of its secrets. Only the server may see them."""

    settings: McpServerSettings = field(repr=False)
    keys: frozenset[str] = field(repr=False)


def fill_in(core: Core, settings: McpServerSettings) -> Filled:
    """A name is a stored secret, or else a variable of the box's environment."""
    keys = set()

    def value_of(found: re.Match[str]) -> str:
        name = found["name"]
        if secret := core.secret(name):
            keys.add(secret)
            return secret
        if not (value := os.environ.get(name, "")) and found["default"] is None:
            raise Unavailable(f"{name} is not set. Run `agentbox secret set {name.upper()}`")
        if _is_key(name, value):
            keys.add(value)
            core.privacy.remember(value)
        return value or found["default"]

    def filled(text: str) -> str:
        return REFERENCE.sub(value_of, text)

    env = {name: filled(value) for name, value in settings.env.items()}

    def argument(word: str) -> str:
        """It may also name one of the server's own variables."""
        word = REFERENCE.sub(lambda one: env.get(one["name"]) or value_of(one), word)
        return os.path.expanduser(word) if word.startswith("~/") else word  # noqa: PTH111

    url = filled(settings.url)
    if url and not url.lower().startswith(("http://", "https://")):
        raise Unavailable(f"its url, {settings.url}, must start with http:// or https://")
    whole = replace(
        settings,
        command=tuple(map(argument, settings.command)),
        url=url,
        env=env,
        headers={name: filled(value) for name, value in settings.headers.items()},
    )
    return Filled(whole, frozenset(keys))


def hide(text: str, keys: Iterable[str]) -> str:
    """A server may repeat its keys, in an error or as part of its environment."""
    spellings = {
        spelling
        for key in keys
        if len(key) >= _SHORTEST_HIDDEN
        for spelling in (key, json.dumps(key)[1:-1], quote(key, safe=""), unquote(key))
    }
    for spelling in sorted(spellings, key=len, reverse=True):
        text = text.replace(spelling, MASK)
    return text
