"""Adding the skills in a folder or a zip file that was uploaded."""

import asyncio
import tempfile
import zipfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from agentbox.agents.skills.finding import files_of, skills_in
from agentbox.agents.skills.folder import packed
from agentbox.api.agent_additions import UploadedSkills, UploadSkills
from agentbox.api.agent_skills import MAIN_FILE, AddAgentSkill, ListAgentSkills, SkillFile
from agentbox.core.core import Core, Part
from agentbox.errors import Invalid, TooLarge, Unprocessable


@dataclass
class SkillUploads(Part):
    core: Core

    @UploadSkills.handler
    async def _upload(self, caller: str, order: UploadSkills) -> UploadedSkills:
        call = self.core.operations.call
        done = UploadedSkills([], [])
        had = {one.name: one.agents for one in await call(caller, ListAgentSkills())}
        stack = ExitStack()
        try:
            for folder in await asyncio.to_thread(_unpacked, order.files, stack):
                try:
                    files = await asyncio.to_thread(list, files_of(folder, done.problems))
                    name = (await asyncio.to_thread(packed, files, folder.name))[0].name
                    agents = _widened(had.get(name), order.agents)
                    done.added.append(await call(caller, AddAgentSkill(files, folder.name, agents)))
                except (Invalid, TooLarge, Unprocessable) as error:
                    done.problems.append(f"{folder.name} was not added: {error}")
        finally:
            await asyncio.to_thread(stack.close)
        return done


def _widened(
    before: tuple[str, ...] | None, given: tuple[str, ...] | None
) -> tuple[str, ...] | None:
    """Giving a skill to one agent takes it from no other."""
    if before is None or not given:
        return given
    return (*before, *given) if before else ()


def _unpacked(files: list[SkillFile], stack: ExitStack) -> list[Path]:
    """A folder's files go through a zip file too, whose reader keeps every path inside."""
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    archive = scratch / "skill.zip"
    if len(files) == 1 and files[0].content.startswith(b"PK"):
        archive.write_bytes(files[0].content)
    else:
        with zipfile.ZipFile(archive, "w") as written:
            for path, content in {file.path: file.content for file in files}.items():
                written.writestr(zipfile.ZipInfo(path), content)
    try:
        return [folder for _, folder in skills_in(archive, stack)]
    except (Invalid, TooLarge) as error:
        raise type(error)(str(error).replace(str(archive), "That upload")) from None
    except (OSError, ValueError):
        raise Invalid(
            f"That upload cannot be unpacked. Give a folder with a {MAIN_FILE}, or its zip file."
        ) from None
