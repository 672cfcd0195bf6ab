"""Changing a project's settings files so that the user's own settings stay, and undoing that."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit

from agentbox.cli.work.project import Edit
from agentbox.errors import Invalid


class Changes:
    """Nothing is written until `save`, so a file that cannot be read leaves all as it was."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._documents: dict[str, Any] = {}
        self._found: dict[str, str] = {}
        self.texts: dict[str, str | None] = {}
        """Whole files to write, or with `None` to remove."""

    def apply(self, edit: Edit) -> bool:
        """Whether it added anything. What the user already has is not ours to remove later."""
        table = self._tables(edit)[-1]
        key = edit.keys[-1]
        if edit.append:
            if not isinstance(table.setdefault(key, []), list):
                raise self._misshapen(edit)
            if edit.value in table[key]:
                return False
            table[key].append(edit.value)
        else:
            edit.replaced = _plain(table.get(key))
            table[key] = edit.value
        return True

    def undo(self, edit: Edit) -> None:
        tables = self._tables(edit)
        key = edit.keys[-1]
        held = tables[-1].get(key)
        if edit.append and isinstance(held, list) and edit.value in held:
            held.remove(edit.value)
        elif not edit.append and edit.replaced is not None:
            tables[-1][key] = edit.replaced
        elif not edit.append:
            tables[-1].pop(key, None)
        for table, name in zip(reversed(tables), reversed(edit.keys), strict=True):
            if name in table and not table[name]:
                del table[name]

    def save(self) -> None:
        edited = {name: self._text(name) for name in self._documents}
        for name, text in (edited | self.texts).items():
            path = self._inside(name)
            if text is not None:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(text.encode())
                continue
            path.unlink(missing_ok=True)
            with suppress(OSError):  # At the first folder that holds something else.
                for folder in Path(name).parents[:-1]:
                    (self._root / folder).rmdir()

    def _inside(self, name: str) -> Path:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise Invalid(f"{name} is outside the project. Remove .agentbox/, and set it up again.")
        return self._root / name

    def _tables(self, edit: Edit) -> list[Any]:
        """The document, and each table on the way to the edit's key."""
        if edit.file not in self._documents:
            self._documents[edit.file] = self._read(edit.file)
        tables = [self._documents[edit.file]]
        for key in edit.keys[:-1]:
            if isinstance(tables[-1], dict):
                tables.append(tables[-1].setdefault(key, {}))
        if not isinstance(tables[-1], dict):
            raise self._misshapen(edit)
        return tables

    def _read(self, name: str) -> Any:
        path = self._inside(name)
        try:
            self._found[name] = path.read_bytes().decode() if path.exists() else ""
            text = self._found[name].removeprefix("\ufeff").replace("\r\n", "\n")
            return (
                tomlkit.parse(text) if name.endswith(".toml") else json.loads(text.strip() or "{}")
            )
        except (ValueError, RecursionError) as error:
            raise Invalid(
                f"{path} cannot be read: {error}. Mend it; nothing was changed."
            ) from None

    def _text(self, name: str) -> str | None:
        """In the layout in which the file was found."""
        document = self._documents[name]
        found = self._found[name]
        if name.endswith(".toml"):
            text = tomlkit.dumps(document).strip()
        else:
            indent = re.search(r"^[ \t]+", found, re.MULTILINE)
            text = json.dumps(document, indent=indent[0] if indent else 2, ensure_ascii=False)
        if text in ("", "{}"):
            return None
        return f"{text}\n".replace("\n", "\r\n" if "\r\n" in found else "\n")

    def _misshapen(self, edit: Edit) -> Invalid:
        where = f"{self._root / edit.file}: {'.'.join(edit.keys)}"
        return Invalid(f"{where} is not in its documented form. Mend it; nothing was changed.")


def _plain(value: Any) -> Any:
    return value.unwrap() if hasattr(value, "unwrap") else value
