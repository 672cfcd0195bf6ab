"""A command's arguments and options, derived from the fields of its operation."""

import inspect
from collections.abc import Callable, Iterable
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import typer
from msgspec.structs import FieldInfo

from agentbox.cli.shared.terminal import lasting_seconds
from agentbox.identity.did import parse_key

REQUIRED = inspect.Parameter.empty
"""The `default` of an argument that must be typed, though its field may be left out."""


class Parameter:
    """An argument ("name") or an option ("--name") that fills one field of an operation.

    "--name:field" gives the field where the names differ, and "--name/--no-name" is a switch.
    The type, default and help are the field's. `parse` turns what was typed into the field's
    value; its annotation then gives the type, and the default is `default`. Other keywords go to
    typer.
    """

    def __init__(
        self,
        spelling: str,
        parse: Callable[[Any], object] | None = None,
        default: object = None,
        **settings: Any,
    ) -> None:
        self.name, _, field = spelling.partition(":")
        self.field = field or self.name.partition("/")[0].removeprefix("--").replace("-", "_")
        self.is_option = self.name.startswith("--")
        # Typer passes the value under this name. An option's own may be a Python keyword.
        self.keyword = self.field if self.is_option else self.name
        self.parse = parse
        self.default = default
        self.settings = settings

    def value(self, typed: dict[str, Any]) -> object:
        given = typed[self.keyword]
        return self.parse(given) if self.parse else given

    def for_typer(self, field: FieldInfo) -> inspect.Parameter:
        kind, description = _simplify(field.type)
        if self.parse:
            [parsed] = inspect.signature(self.parse).parameters.values()
            kind = parsed.annotation
        settings = {"help": description, **self.settings}
        info = typer.Option(self.name, **settings) if self.is_option else typer.Argument(**settings)
        return keyword_parameter(self.keyword, Annotated[kind, info], self._default(field))

    def _default(self, field: FieldInfo) -> object:
        if self.default is not None:
            return self.default
        if field.required:
            return REQUIRED
        if self.parse or not isinstance(field.default, str | int | float):
            return None
        return field.default


def parameters_of(usage: Iterable[Parameter | str]) -> list[Parameter]:
    parameters = []
    for each in usage:
        if isinstance(each, str):
            parameters += [Parameter(word) for word in each.split()]
        else:
            parameters.append(each)
    return parameters


def keyword_parameter(name: str, annotation: object, default: object) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, annotation=annotation, default=default)


def _simplify(annotation: Any) -> tuple[Any, str | None]:
    """A field's type in a form that typer takes, and its description."""
    origin = get_origin(annotation)
    parts = get_args(annotation)
    if origin is Annotated:
        kind, description = _simplify(parts[0])
        return kind, parts[-1].description or description
    if origin in (Union, UnionType):
        return _simplify(next(part for part in parts if part is not NoneType))
    if origin in (tuple, list):
        item, description = _simplify(parts[0])
        return list[item], description  # type: ignore[valid-type]
    return annotation, None


KEY = Parameter("key", parse=parse_key, metavar="KEY", help="Hex, npub or did:nostr.")
FOR = Parameter("--for:seconds", parse=lasting_seconds, help="Such as 12h or 30d.")
