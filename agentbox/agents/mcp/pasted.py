"""Servers as people paste them: a command line, a URL, or the settings of another MCP client."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import urlsplit

from agentbox.api.mcp_servers import McpServerInfo
from agentbox.config.command_line import split
from agentbox.errors import Invalid

Fields = dict[str, Any]
"""Those of `SetMcpServer` that describe one server."""

_WRAPPERS = ("mcpservers", "mcp_servers", "servers", "context_servers", "mcp")
_URL_KEYS = ("url", "serverurl", "httpurl")
_ONLY_KEYS = ("include", "includetools", "enabledtools", "enabled_tools")
_HIDDEN_KEYS = ("exclude", "excludetools", "disabledtools", "disabled_tools")
_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)|^\s*```\w*", re.MULTILINE)
_LAST_COMMA = re.compile(rf"({_STRING})|,(?=\s*+(?:[}}\]]|\Z))")
_BARE_KEY = re.compile(rf"({_STRING})|(?<![\w-])([\w-]++)(?=\s*+:)")
_TYPOGRAPHY = re.compile(rf"({_STRING})|[“”\xa0]")
_EDITORS_VARIABLE = re.compile(r"\$\{(env|input):([^{}]+)\}")
_EDITORS_FOLDER = "${workspaceFolder}"
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=.*", re.DOTALL)
_LAUNCHER = re.compile(
    r"npx|npm|exec|pnpm|dlx|bunx?|deno|node|tsx|uvx?|tool|pipx|run|python[\d.]*|java|sh|bash"
)
_OPTIONS_WITH_VALUES = ("--with", "--python", "--from", "--directory", "--project", "--package")
_SAYS_NOTHING = ("mcp", "server", "api", "www", "index", "main", "cli", "dist", "build", "src")
MAX_PASTED_CHARACTERS = 1 << 20


def from_text(text: str) -> dict[str, Fields | None]:
    """Whichever of the forms below it is."""
    text = text.removeprefix("\ufeff")
    if is_yaml(text):
        return from_yaml(text)
    return from_json(text) if is_json(text) else {"": from_line(text)}


def located(fields: Fields, here: Path | None) -> Fields:
    """With full paths, since a server runs in a folder of its own.

    `here` is the folder in which it was given. A browser has none.
    """
    fields = {key: _in_folder(value, here) for key, value in fields.items()}
    folder = Path(here or "", os.path.expanduser(fields.pop("cwd", "")))  # noqa: PTH111
    if words := fields.get("command"):
        words = (_behind_shim(words[0]), *words[1:])
        fields["command"] = tuple(_full_path(word, folder) for word in words)
    return fields


def by_name(
    servers: list[tuple[str, Fields]], name: str | None, present: dict[str, McpServerInfo]
) -> dict[str, Fields]:
    """Under the name that was asked for, or else the one that it came with, or else a new one."""
    named: dict[str, Fields] = {}
    for key, fields in servers:
        server = plain_name(name or key) or _new_name(fields, present)
        if server in named:
            raise Invalid(f"Two servers would be named {server}. Add each with a name of its own.")
        named[server] = fields
    return named


def is_json(text: str) -> bool:
    return re.match(r'\s*(\{|```|//\s|/\*|["“][^"\n]*["”]\s*:)', text) is not None


def is_yaml(text: str) -> bool:
    return re.search(r"(?im)^ *mcp_?servers: *(#.*)?\r?\n\s*[\w#]", text) is not None


def from_line(line: str) -> Fields:
    """A URL, or a command with any NAME=VALUE before it."""
    line = line.strip()
    if re.match(r"(?i)https?://", line):
        return {"url": line}
    words = split(line)
    env = {}
    while words and _ASSIGNMENT.fullmatch(words[0]):
        name, _, env[name] = words.pop(0).partition("=")
    return {"command": _command(words), "env": env}


def from_json(text: str) -> dict[str, Fields | None]:
    """Each server by its name, which is empty if it has none. `None` stands for one turned off."""
    return _servers(_parsed(text))


def from_yaml(text: str) -> dict[str, Fields | None]:
    """Such as the config.yaml of Hermes Agent. Every value stays text, so 0123 keeps its 0."""
    import yaml

    if len(text) > MAX_PASTED_CHARACTERS:
        raise Invalid("That YAML is over 1 MiB. Give only its mcp_servers part.")
    try:
        found = yaml.load(re.sub(r"(?m)^```\w*", "", text), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)  # Its own message quotes a line, or a key.
        place = f" at line {mark.line + 1}" if mark else ""
        raise Invalid(f"That YAML cannot be read{place}. Copy the whole block again.") from None
    return _servers(found if isinstance(found, dict) else {})


def _servers(found: dict[str, Any]) -> dict[str, Fields | None]:
    while not _is_server(found) and (inner := _wrapped(found)) is not None:
        found = inner
    servers = {"": found} if _is_server(found) else found
    if not any(map(_is_server, servers.values())):
        raise Invalid(
            'That names no server. It should look like {"mcpServers": {"NAME": '
            '{"command": "npx", "args": […]}}}, or have "url" in the place of "command".'
        )
    return {name: _fields(name, server) for name, server in servers.items()}


def name_for(fields: Fields) -> str:
    """From its host or its package: `filesystem`, for @modelcontextprotocol/server-filesystem."""
    for candidate in _candidates(fields):
        words = re.findall("[a-z0-9]+", candidate.lower())
        if name := plain_name("-".join(word for word in words if word not in _SAYS_NOTHING)):
            return name
    return "server"


def plain_name(typed: str) -> str:
    last = typed.strip().rstrip("/").rpartition("/")[2]
    name = re.sub(r"[^a-z0-9_]+|_{2,}", "-", last.lower())
    return re.sub(r"[-_]{2,}", "-", name).strip("-_")[:24].rstrip("-_")


def _new_name(fields: Fields, present: dict[str, McpServerInfo]) -> str:
    """A name that the operator did not choose replaces no other server."""
    stem = name = name_for(fields)
    given = fields.get("command", ()), fields.get("url", "")
    number = 1
    while (other := present.get(name)) and (other.settings.command, other.settings.url) != given:
        if other.tools is None:  # It never worked, and this is another try.
            break
        number += 1
        name = f"{stem[:21].rstrip('-_')}-{number}"
    return name


def _candidates(fields: Fields) -> Iterator[str]:
    words = [fields["url"]] if fields.get("url") else list(fields["command"])
    for before, word in zip(["", *words], words, strict=False):
        is_launcher = _LAUNCHER.fullmatch(PurePath(word).name) or word.startswith("mcp-remote")
        if is_launcher or word.startswith("-") or before in _OPTIONS_WITH_VALUES:
            continue
        if re.match(r"(?i)https?://", word):
            try:
                host = urlsplit(word).hostname or ""
            except ValueError:
                host = ""
            is_address = re.fullmatch(r"localhost|[\d.]+|.*:.*", host)
            yield from ["local"] if is_address else reversed(host.split(".")[:-1] or [host])
        else:
            package = re.sub(r"(?<=.)(@[^/]*|==.*|\.\w{1,3})$", "", word)
            yield from reversed(PurePath(package).parts)
        return


def _parsed(text: str) -> dict[str, Any]:
    """READMEs show comments, last commas, and an entry without the braces around it."""
    if len(text) > MAX_PASTED_CHARACTERS:
        raise Invalid("That JSON is over 1 MiB. Give only its mcpServers part.")
    text = _TYPOGRAPHY.sub(lambda one: one[1] or (" " if one[0] == "\xa0" else '"'), text)
    text = _COMMENT.sub(lambda one: one[1] or "\n" * one[0].count("\n"), text)
    text = _LAST_COMMA.sub(lambda one: one[1] or "", text)
    text = _BARE_KEY.sub(lambda one: one[1] or f'"{one[2]}"', text)  # OpenClaw's is JSON5.
    try:
        found = json.loads(text if text.lstrip().startswith(("{", "[")) else f"{{{text}}}")
    except (ValueError, RecursionError) as error:
        raise Invalid(f"That is not JSON: {error}. Copy the whole block again.") from None
    return found if isinstance(found, dict) else {}


def _lower(found: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in found.items()}


def _wrapped(found: dict[str, Any]) -> dict[str, Any] | None:
    inner = (_lower(found).get(key) for key in _WRAPPERS)
    return next((one for one in inner if isinstance(one, dict) and not _is_server(one)), None)


def _is_server(found: object) -> bool:
    fields = _lower(found) if isinstance(found, dict) else {}
    return any(isinstance(fields.get(key), str | list) for key in ("command", *_URL_KEYS))


def _fields(name: str, server: object) -> Fields | None:
    if not (isinstance(server, dict) and _is_server(server)):
        raise Invalid(f"The server {name!r:.60} has no command and no url. Give it one of them.")
    given = _lower(server)
    if _is_one_of(given.get("disabled"), "true", "yes", "on"):
        return None
    if _is_one_of(given.get("enabled"), "false", "no", "off"):
        return None
    return _address(name, given) | _tool_filter(name, given)


def _is_one_of(value: object, *words: str) -> bool:
    return isinstance(value, str | bool) and str(value).lower() in words


def _tool_filter(name: str, given: dict[str, Any]) -> Fields:
    """A tool that was turned off in the other client stays off."""
    for key in ("tools", "toolfilter"):
        inner = given.get(key)
        given = given | (_lower(inner) if isinstance(inner, dict) else {})
        given = given | ({"include": inner} if isinstance(inner, list) else {})
    fields = {}
    for field, keys in (("only_tools", _ONLY_KEYS), ("hidden_tools", _HIDDEN_KEYS)):
        lists = [given[key] for key in keys if given.get(key)]
        tools = [tool for one in lists for tool in (one if isinstance(one, list) else [one])]
        if tools:
            fields[field] = tuple(_text(tool, name) for tool in tools)
    return fields


def _address(name: str, given: dict[str, Any]) -> Fields:
    if url := next((given[key] for key in _URL_KEYS if given.get(key)), None):
        return {"url": _text(url, name).strip(), "headers": _table(given.get("headers"), name)}
    command, arguments = given.get("command") or "", given.get("args") or []
    if isinstance(command, str):  # Some clients take a whole command line there.
        is_a_line = not arguments and not os.access(command, os.F_OK)
        command = split(command) if is_a_line else [command.strip()]
    if not isinstance(arguments, list):
        arguments = split(_text(arguments, name))
    words = [_text(word, name) for word in (*command, *arguments)]
    env = _table(given.get("env") or given.get("environment"), name)
    folder = {"cwd": _text(given["cwd"], name)} if given.get("cwd") else {}
    return {"command": _command(words), "env": env, **folder}


def _table(given: object, server: str) -> dict[str, str]:
    if given and not isinstance(given, dict):
        raise Invalid(f"The env and headers of {server!r:.60} must be objects of names and values.")
    pairs = given.items() if isinstance(given, dict) else ()
    return {name.strip(): _text(value, server) for name, value in pairs if value is not None}


def _text(value: object, server: str) -> str:
    if isinstance(value, dict | list):
        raise Invalid(f"The server {server!r:.60} has a list or an object where text belongs.")
    text = value if isinstance(value, str) else json.dumps(value)
    text = text.replace("${userHome}", "${HOME}")
    return _EDITORS_VARIABLE.sub(_as_reference, text)


def _as_reference(variable: re.Match[str]) -> str:
    name = re.sub(r"\W", "_", variable[2])
    return f"${{{name.upper() if variable[1] == 'input' else name}}}"


def _in_folder(value: Any, here: Path | None) -> Any:
    if isinstance(value, dict):
        return {key: _in_folder(text, here) for key, text in value.items()}
    if isinstance(value, tuple):
        return tuple(_in_folder(text, here) for text in value)
    if here is None and _EDITORS_FOLDER in value:
        raise Invalid(f"Write a folder's full path in the place of {_EDITORS_FOLDER}.")
    return value.replace(_EDITORS_FOLDER, str(here))


def _command(words: list[str]) -> tuple[str, ...]:
    if [word.lower() for word in words[:2]] in (["cmd", "/c"], ["cmd.exe", "/c"]):
        words = words[2:]  # As it is written for Windows.
    if not (words and words[0]):
        raise Invalid("That command line is empty.")
    return tuple(words)


def _behind_shim(program: str) -> str:
    """The stand-ins of pyenv, asdf and mise cannot run in the sandbox. Each can name its target."""
    shim = Path(shutil.which(program) or "")
    manager = shim.parent.parent.name.lstrip(".")
    if shim.parent.name != "shims" or manager not in ("pyenv", "nodenv", "asdf", "mise"):
        return program
    if not (found := shutil.which(manager) or shutil.which(shim.parents[1] / "bin" / manager)):
        return program
    asked = subprocess.run([found, "which", shim.name], capture_output=True, text=True)
    return asked.stdout.strip() if asked.returncode == 0 else program


def _full_path(word: str, folder: Path) -> str:
    path = folder / os.path.expanduser(word)  # noqa: PTH111
    looks_like_one = path.is_absolute() and ({"/", "."} & set(word) or word == "~")
    if looks_like_one and "\0" not in word and os.access(path, os.F_OK):
        return os.path.abspath(path)  # noqa: PTH100 (which, unlike pathlib's, drops `..`)
    return word
