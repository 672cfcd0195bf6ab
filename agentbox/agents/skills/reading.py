"""A skill's text as an agent is given it: in parts that each fit a tool's result."""

import io
import re
import zipfile

from agentbox.agents.skills.folder import as_text, instructions
from agentbox.agents.skills.unpack import FOLDER
from agentbox.api.added_tools import names_within
from agentbox.api.agent_skills import MAIN_FILE, AgentSkill, ReadAgentSkill
from agentbox.errors import Invalid, NotFound

PART_BYTES, FILE_NAMES_BYTES = 13_000, 1200
# How skills for OpenClaw, Claude Code and Hermes Agent name their own folder.
_OWN_FOLDER = re.compile(r"\{baseDir\}|\$\{(CLAUDE|HERMES)_SKILL_DIR\}")


def page_of(skill: AgentSkill, archive: bytes, wanted: ReadAgentSkill, problem: str) -> str:
    """`problem` says why its folder could not be put in the workspace, if so."""
    folder = f"{FOLDER}/{skill.name}"
    path = wanted.file.strip().removeprefix(f"{folder}/").removeprefix("./") or MAIN_FILE
    with zipfile.ZipFile(io.BytesIO(archive)) as files:
        paths = sorted(files.namelist(), key=lambda one: (one.count("/"), one))
        others = names_within([one for one in paths if one != MAIN_FILE], FILE_NAMES_BYTES)
        # A skill that was written on a Mac may say FORMS.md for forms.md.
        alike = [one for one in paths if one.lower() == path.lower()]
        if not alike:
            raise NotFound(f"{skill.name} has no file {path!r:.100}. It has: {MAIN_FILE} {others}")
        path = path if path in alike else alike[0]
        content = files.read(path)
    try:
        text = as_text(content, path)
    except Invalid:
        raise Invalid(f"That file is not text. A cell can open {folder}/{path}") from None
    if path == MAIN_FILE:
        text = _OWN_FOLDER.sub(folder, instructions(text))

    parts = _parts(text)
    if wanted.part > len(parts):
        raise NotFound(f"{path} ends with part {len(parts)}.")
    notes = []
    if wanted.part < len(parts):
        notes.append(f"Part {wanted.part} of {len(parts)}. Read on with part={wanted.part + 1}.")
    if path == MAIN_FILE and wanted.part == 1:
        notes += _advice(skill, folder, others, problem)
    return "\n\n".join([parts[wanted.part - 1], *(f"[{note}]" for note in notes)])


def _advice(skill: AgentSkill, folder: str, others: str, problem: str) -> list[str]:
    notes = [f"It needs: {skill.compatibility}"] if skill.compatibility else []
    if others and problem:
        notes.append(f"Its scripts cannot be run: {problem:.300} skill_read gives: {others}")
    elif others:
        notes.append(
            f"Its paths are relative to {folder}/ in your workspace. Read a file with skill_read. "
            f"Run a script in a shell, or in kernel_exec as `!python {folder}/PATH`. "
            f"Its files: {others}"
        )
    return notes


def _parts(text: str) -> list[str]:
    """Each ends with a line where it can."""
    encoded = text.encode()
    parts = []
    start = 0
    while len(encoded) - start > PART_BYTES:
        part = encoded[start : start + PART_BYTES].decode(errors="ignore")
        line_end = part.rfind("\n", len(part) // 2)
        parts.append(part[: line_end + 1] if line_end > 0 else part)
        start += len(parts[-1].encode())
    return [*parts, encoded[start:].decode()]
