"""MCP servers as they are pasted, and skills as they are uploaded."""

import io
import json
import zipfile

import pytest

from agentbox.api.agent_additions import AddMcpServers, UploadSkills
from agentbox.api.agent_skills import SkillFile
from agentbox.api.agents import AddAgent
from agentbox.errors import Invalid
from tests.support.http_server import serving
from tests.support.long import long


def skill_text(name):
    return f"---\nname: {name}\ndescription: For {name}.\n---\nDo it.\n".encode()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return buffer.getvalue()


def test_a_folder_and_its_zip_file_give_the_same_skills(box):
    files = {
        "pack/tides/SKILL.md": skill_text("tides"),
        "pack/tides/table.csv": b"1,2",
        "pack/tides/.env": b"PIN=1",
        "pack/broken/SKILL.md": b"no front matter",
    }
    as_folder = box.call(UploadSkills([SkillFile(*pair) for pair in files.items()]))
    as_zip = box.call(UploadSkills([SkillFile("pack.zip", zipped(files))]))
    assert [one.skill for one in as_folder.added] == [one.skill for one in as_zip.added]
    assert [(one.skill.name, one.skill.files) for one in as_zip.added] == [("tides", 2)]
    assert [problem.split(":")[0] for problem in as_zip.problems] == ["broken was not added"]


def test_giving_a_skill_to_one_agent_takes_it_from_no_other(box):
    def upload(*agents):
        (one,) = box.call(UploadSkills([SkillFile("SKILL.md", skill_text("a"))], agents)).added
        return one.skill.agents

    box.call(AddAgent("other"))
    assert upload("assistant") == ("assistant",)
    assert upload("other") == ("assistant", "other")
    assert upload() == upload("other") == ()


@pytest.mark.parametrize("files", [{"a.txt": b"x"}, {"a.zip": b"PK.."}, {"a": b"", "a/b": b""}])
def test_an_upload_with_no_skill_says_what_to_give(box, files):
    with pytest.raises(Invalid, match=r"^That upload.*Give a"):
        box.call(UploadSkills([SkillFile(*pair) for pair in files.items()]))


@long
def test_pasted_settings_add_each_server_and_store_its_key(box):
    with serving(lambda _: (401, {})) as server:
        entry = {"url": server.url, "headers": {"Authorization": "Bearer a-key-0123456789"}}
        text = json.dumps({"mcpServers": {"Post": entry, "old": entry | {"disabled": True}}})
        added = box.call(AddMcpServers("assistant", text))
    (post,) = added.servers
    assert (post.name, added.turned_off, bool(post.problem)) == ("post", ["old"], True)
    assert post.stored_secrets and "a-key-0123456789" not in box.home.config.read_text()


@long
def test_the_folder_that_the_box_started_in_is_never_opened_to_a_pasted_server(box):
    (server,) = box.call(AddMcpServers("assistant", "true . pyproject.toml")).servers
    assert server.settings.command[1:] == (".", "pyproject.toml")
    assert server.settings.write_paths == server.settings.read_paths == ()
    with pytest.raises(Invalid, match="full path"):
        box.call(AddMcpServers("assistant", '{"command": "true", "args": ["${workspaceFolder}"]}'))
