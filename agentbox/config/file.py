"""Reading agentbox.toml, and changing it with its comments kept."""

import re
import tomllib
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from agentbox.config import Settings
from agentbox.config.schema import is_table, template, type_at
from agentbox.config.section import BadSetting, Key
from agentbox.errors import Invalid
from agentbox.home import locked, write_private

MAX_BYTES = 256 * 1024
_TOML_WORDS = {"`object`": "`table`", "`bool`": "true or false", " | null": ""}


def load(path: Path) -> Settings:
    text = _read(path)
    return _settings(_table(text, path), text, path)


def get_value(path: Path, dotted: str) -> Any:
    """The value in force for a key, or for a whole table; `None` where it is unset."""
    return _at(msgspec.to_builtins(load(path)), _key(dotted) if dotted else ())


def set_value(path: Path, dotted: str, text: str) -> None:
    """Set a key from text as it is typed: TOML, or a string with no quotes."""
    key = _key(dotted)
    if is_table(kind := type_at(key)):
        raise Invalid(f"{dotted} is a table. Set its keys one by one, as {dotted}.KEY.")
    change(path, {key: _typed_value(text.strip(), kind)})


def unset_value(path: Path, dotted: str) -> None:
    change(path, {_key(dotted): None})


def ensure(path: Path) -> None:
    """Write the commented defaults, unless there is a file."""
    with locked(path.resolve().parent):
        if not path.exists():
            write_private(path, template())


def change(path: Path, values: dict[Key, Any]) -> Settings:
    """Write these values, removing each key whose value is `None`, unless the result is bad.

    A value may be a function of the settings, so that no change is lost between read and write.
    """
    with locked(path.resolve().parent):
        values = {key: new(load(path)) if callable(new) else new for key, new in values.items()}
        text, table = _changed(_read(path), path, values)
        try:
            if len(text.encode()) > MAX_BYTES:
                raise Invalid(f"{path} would be over {MAX_BYTES} bytes. Shorten its settings.")
            settings = _settings(table, text, path)
        except Invalid as error:
            raise Invalid(f"{error}\nNothing was changed.") from None
        write_private(path.resolve(), text)
    return settings


def _changed(text: str, path: Path, values: dict[Key, Any]) -> tuple[str, dict[str, Any]]:
    """A new table goes at the end, since an edit that keeps comments is slow on a long file."""
    only_removes_a_key = list(values.values()) == [None]
    if not only_removes_a_key:
        longer = f"{text}\n{_edited('', values)}"
        with suppress(ValueError, RecursionError):  # The file has that table, or is not valid.
            table = tomllib.loads(longer)
            if all(_at(table, key) == value for key, value in values.items()):
                return longer, table
    _table(text, path)
    text = _edited(text, values)
    return text, _table(text, path)


def _edited(text: str, values: dict[Key, Any]) -> str:
    import tomlkit

    document = tomlkit.parse(text)
    for key, value in values.items():
        table: Any = document
        for name in key[:-1]:
            if not isinstance(table.get(name), dict):
                table[name] = {}
            table = table[name]
        if value is None:
            table.pop(key[-1], None)
        else:
            table[key[-1]] = value
    return tomlkit.dumps(document)


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Invalid(f"{path} is over {MAX_BYTES} bytes. Is it the right file?")
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return template()
    except UnicodeDecodeError:
        raise Invalid(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None


def _table(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{path} is not valid TOML: {error}. {_cure(str(error), text)}") from None


def _cure(error: str, text: str) -> str:
    if error.startswith("Cannot overwrite"):
        return "That setting is given twice in its table. Delete one."
    lines = text.split("\n")
    if at := re.search(r"line (\d+), column (\d+)", error):
        found = lines[int(at[1]) - 1][int(at[2]) - 1 :][:1]
        if not found.isascii():
            name = unicodedata.name(found, ascii(found))
            return f"The character there is a {name}. Type a plain space or quote in its place."
    if not (twice := re.match(r"Cannot declare \((.*?),?\) twice", error)):
        return 'Write each setting once, as key = "text".'
    header = "[" + twice[1].replace(", ", ".").replace("'", "") + "]"
    lines = [re.sub(r"\s|#.*", "", line) for line in lines]
    first = f", on line {lines.index(header) + 1}" if lines.count(header) > 1 else ""
    return (
        f"The file already has {header}{first}. "
        f"Move your settings under that one, and delete the second {header}."
    )


def _settings(table: dict[str, Any], text: str, path: Path) -> Settings:
    with suppress(msgspec.ValidationError, BadSetting):
        return msgspec.convert(table, Settings)
    try:
        _check(table, ())
    except BadSetting as bad:
        line = _line_of(tuple(bad.key.split(".")), text)
        where = f"{path}, line {line}" if line else path
        raise Invalid(f"{where}: {bad.key} {bad.problem}") from None
    return msgspec.convert(table, Settings)


def _check(value: Any, key: Key) -> None:
    """Convert from the leaves up, so that the first failure is known by its own key."""
    kind = type_at(key)
    if is_table(kind) and isinstance(value, dict):
        for name, item in value.items():
            _check(item, (*key, name))
    try:
        msgspec.convert(value, kind)
    except BadSetting as bad:
        raise BadSetting(".".join((*key, bad.key)), bad.problem) from None
    except msgspec.ValidationError as error:
        raise BadSetting(".".join(key), f"has the wrong value: {_problem(error, kind)}") from None


def _problem(error: msgspec.ValidationError, kind: Any) -> str:
    problem = re.sub("|".join(map(re.escape, _TOML_WORDS)), lambda m: _TOML_WORDS[m[0]], str(error))
    schema = msgspec.json.schema(kind)
    for option in schema.get("anyOf", [schema]):
        if "enum" in option:
            return f"choose from {', '.join(map(repr, option['enum']))}"
    return problem[0].lower() + problem[1:]


def _line_of(key: Key, text: str) -> int | None:
    """tomllib keeps no positions, so find the word whose renaming shows up beside the key."""
    for word in re.finditer(rf"(?<![\w-]){re.escape(key[-1])}(?=[\"']?\s*[=.\]])", text):
        with suppress(tomllib.TOMLDecodeError):
            renamed = tomllib.loads(f"{text[: word.start()]}__found__{text[word.end() :]}")
            if _at(renamed, (*key[:-1], "__found__")) is not None:
                return text.count("\n", 0, word.start()) + 1
    return None


def _at(value: Any, key: Key) -> Any:
    for name in key:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _key(dotted: str) -> Key:
    key = tuple(name.strip() for name in dotted.lower().split("."))
    try:
        type_at(key)
    except BadSetting as bad:
        raise Invalid(f"{bad.key} {bad.problem}") from None
    return key


def _typed_value(text: str, kind: Any) -> Any:
    """The first reading of the text that fits the setting; with none, the file's check says why."""
    readings: list[Any] = []
    for spelling in (text, text.lower()):
        with suppress(ValueError, RecursionError):
            readings.append(tomllib.loads(f"value = {spelling}")["value"])
    if not text.startswith(("[", '"', "'")):
        readings += [text, text.lower(), [text]]
    if not readings:
        raise Invalid(f"""{text} is not a TOML value. Quote a list for the shell: '["a", "b"]'.""")
    for reading in readings:
        with suppress(msgspec.ValidationError, BadSetting):
            msgspec.convert(reading, kind)
            return reading
    return readings[0]
