"""A skill's folder, as people publish and save it, made into the one form that the box keeps.

https://agentskills.io/specification defines it. As its guide for clients advises, a fault that
leaves the meaning plain is put right.
"""

import io
import json
import re
import unicodedata
import zipfile
from hashlib import sha256
from pathlib import PurePosixPath
from typing import Any

from agentbox.api.agent_skills import MAIN_FILE, MAX_SKILL_BYTES, AgentSkill, SkillFile
from agentbox.clip import shortened
from agentbox.errors import Invalid, TooLarge

MAX_FRONT_MATTER_CHARACTERS = 32_000
_LONGEST_NAME, _LONGEST_DESCRIPTION = 64, 2000
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(?P<fields>(?s:.*?))^---[ \t]*$\n?", re.MULTILINE)
_PLAIN_VALUE = re.compile(r"^(?P<key>[\w-]+):[ \t]+(?P<value>[^\s\"'|>].*(\n[ \t]+\S.*)*)", re.M)
_EXAMPLE = "Start it with the lines ---, name: NAME, description: WHEN TO USE IT, and ---."


def packed(files: list[SkillFile], folder: str) -> tuple[AgentSkill, bytes]:
    """What its SKILL.md says, and a zip file that is the same whenever its content is."""
    if sum(len(file.content) for file in files) > MAX_SKILL_BYTES:
        raise TooLarge(f"A skill may hold {MAX_SKILL_BYTES >> 20} MiB. Take its large files out.")
    by_path = _by_path(files)
    if MAIN_FILE not in by_path:
        raise Invalid(f"The folder has no {MAIN_FILE}, so it is not a skill.")
    text = as_text(by_path[MAIN_FILE].content, MAIN_FILE)
    by_path[MAIN_FILE] = SkillFile(MAIN_FILE, text.encode())
    fields = _fields(text)

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, file in sorted(by_path.items()):
            entry = zipfile.ZipInfo(path)
            entry.external_attr = (0o100700 if file.executable else 0o100600) << 16
            archive.writestr(entry, file.content, zipfile.ZIP_DEFLATED, 1)
    skill = AgentSkill(
        name=_name(fields.get("name") or folder),
        description=_description(fields),
        agents=(),
        files=len(by_path),
        size=sum(len(file.content) for file in by_path.values()),
        sha256=sha256(buffer.getvalue()).hexdigest(),
        announced=fields.get("disable-model-invocation", "").lower() not in ("true", "yes"),
        compatibility=fields.get("compatibility", "")[:500],
    )
    return skill, buffer.getvalue()


def as_text(content: bytes, name: str) -> str:
    try:
        is_utf16 = content[:2] in (b"\xff\xfe", b"\xfe\xff")
        text = content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        raise Invalid(f"{name} is not UTF-8 text. Save it again as UTF-8.") from None
    return re.sub(r"\r\n?", "\n", text)


def instructions(text: str) -> str:
    """A SKILL.md without its front matter."""
    found = _FRONT_MATTER.match(text)
    return text[found.end() if found else 0 :].strip()


def plain_name(typed: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", typed).lower()))


def _by_path(files: list[SkillFile]) -> dict[str, SkillFile]:
    by_path: dict[str, SkillFile] = {}
    has_main = any(file.path == MAIN_FILE for file in files)
    for file in files:
        path = PurePosixPath(file.path.replace("\\", "/"))
        fits = len(file.path) <= 1000 and all(len(part.encode()) <= 255 for part in path.parts)
        is_inside = path.parts and not path.is_absolute() and ".." not in path.parts
        if not (is_inside and fits and file.path.isprintable()):
            raise Invalid(f"{file.path!r:.100} is no path within a skill's folder. Rename it.")
        is_main = str(path).lower() == MAIN_FILE.lower() and not has_main
        by_path[MAIN_FILE if is_main else str(path)] = _runnable(file)
    folders = {str(parent) for path in by_path for parent in PurePosixPath(path).parents}
    if clash := folders & by_path.keys():
        raise Invalid(f"{min(clash)!r:.100} is both a file and a folder. Rename one.")
    return by_path


def _runnable(file: SkillFile) -> SkillFile:
    """Linux cannot run a script as Windows saves it, and a zip file loses the right to run."""
    content = file.content.removeprefix(b"\xef\xbb\xbf")
    is_script = content.startswith(b"#!") or file.path.endswith(".sh")
    if not is_script or b"\0" in content:
        return file
    return SkillFile(file.path, content.replace(b"\r\n", b"\n"), executable=True)


def _fields(text: str) -> dict[str, str]:
    import yaml

    found = _FRONT_MATTER.match(text[:MAX_FRONT_MATTER_CHARACTERS])
    if found is None:
        raise Invalid(
            f"{MAIN_FILE} has no front matter within its first {MAX_FRONT_MATTER_CHARACTERS:,} "
            f"characters. {_EXAMPLE}"
        )
    # With as many lines as the file has before it, so that an error gives the file's line.
    source = "\n" * text.count("\n", 0, found.start("fields")) + found["fields"]
    source = source.replace("\xa0", " ").expandtabs(2)
    try:
        try:
            fields: Any = yaml.load(source, yaml.BaseLoader)
        except yaml.YAMLError:  # Other clients take `description: Use when: ...` with no quotes.
            fields = yaml.load(_PLAIN_VALUE.sub(_quoted, source), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        cause = getattr(error, "problem", None) or "it cannot be read"
        raise Invalid(f"{MAIN_FILE}{where} is not YAML: {cause}. Put its text in quotes.") from None
    if not isinstance(fields, dict):
        raise Invalid(f"The front matter of {MAIN_FILE} has no fields. {_EXAMPLE}")
    return {
        key.lower(): " ".join(value.encode(errors="replace").decode().split())
        for key, value in fields.items()
        if isinstance(value, str)
    }


def _quoted(field: re.Match[str]) -> str:
    return f"{field['key']}: {json.dumps(field['value'], ensure_ascii=False)}"


def _name(given: str) -> str:
    name = plain_name(given)
    if not 0 < len(name) <= _LONGEST_NAME or len(name.encode()) > 200:
        raise Invalid(
            f"{MAIN_FILE} needs a name of 1 to {_LONGEST_NAME} letters, digits and hyphens."
        )
    return name


def _description(fields: dict[str, str]) -> str:
    if not (description := fields.get("description")):
        raise Invalid(
            f"{MAIN_FILE} has no description, by which an agent would know when to read it. "
            "Add the line description: WHEN TO USE IT."
        )
    return shortened(description, _LONGEST_DESCRIPTION)
