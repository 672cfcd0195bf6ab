"""Adding skills to a real box, and a model that uses them."""

import json
import os
import shutil
from pathlib import Path

import pytest

from agentbox.api.agent_skills import ListAgentSkills, ReadAgentSkill, RemoveAgentSkill
from agentbox.api.agents import AddAgent, Chat
from agentbox.api.harness_learning import SearchSkills
from agentbox.errors import NotFound
from tests.agents.files.support import words
from tests.agents.mcp.support import add, results_of
from tests.agents.skills.support import add_skill, skill_text
from tests.support.box import ThreadedBox
from tests.support.long import long

SCRIPT = {"scripts/tide.sh": "\ufeff#!/bin/sh\r\necho high water at $1\r\n"}


def test_a_model_sees_a_skill_reads_it_and_runs_its_script_in_the_sandbox(start_box, model):
    box = start_box(model.config)
    box.call(Chat("assistant", "hi"))
    assert "skill_read" not in json.dumps(model.asked[0])
    files = SCRIPT | {"reference.md": "Springs follow the moon."}
    add_skill(box, "tides", "Read a tide table.", "Run {baseDir}/scripts/tide.sh", files)
    text, reference, ran = results_of(
        box,
        model,
        ("skill_read", {"name": "Tides"}),
        ("skill_read", {"name": "tides", "file": "reference.md"}),
        ("kernel_exec", {"code": "!.agentbox/skills/tides/scripts/tide.sh noon"}),
    )
    offered = json.dumps(model.asked[1])
    assert "tides: Read a tide table." in offered and "tide.sh" not in offered
    assert text.startswith("Run .agentbox/skills/tides/scripts/tide.sh") and "reference.md" in text
    assert (reference, "high water at noon" in ran) == ("Springs follow the moon.", True)


def test_with_100_tools_and_50_skills_a_short_message_is_at_most_6000_bytes(start_box, model):
    box = start_box(f'{model.config}[web]\nsearch_url = "{model.url}"')
    assert len(add(box, "93").tools) == 100
    for number in range(49):
        add_skill(box, f"house-style-{number}", f"Write in style {number}. " * 40)
    add_skill(box, "tide-tables", "Work out high and low water at a harbour. " * 20)
    box.call(Chat("assistant", "hi"))
    assert len(model.requests[-1].body) <= 6000

    box.call(Chat("assistant", "/new"))
    box.call(Chat("assistant", "When is high water?"))
    assert len(model.requests[-1].body) <= 6000
    assert "tide-tables: Work out high" in words(model.asked[1])
    assert model.asked[1]["tools"] == model.asked[0]["tools"]
    (found,) = results_of(box, model, ("tool_search", {"query": "harbour"}))
    assert found.startswith("Skill tide-tables")
    matches = box.call(SearchSkills("harbours"), box.agent())
    assert [skill.name for skill in matches.for_skill_read] == ["tide-tables"]


@long
def test_a_skill_is_updated_kept_to_its_agents_and_removed_with_its_copies(box):
    box.call(AddAgent("sailor"))
    copy = box.home.workspaces / "sailor/.agentbox/skills/tides"
    add_skill(box, "tides", "Tides.", "first", {"old.py": ""}, agents=("Sailor",))
    box.call(ReadAgentSkill("tides"), box.agent("sailor"))
    assert add_skill(box, "tides", "Tides.", "second", SCRIPT).replaced
    box.restart()
    assert box.call(ReadAgentSkill("tides"), box.agent("sailor")).text.startswith("second")
    assert ((copy / "old.py").exists(), (copy / "scripts/tide.sh").exists()) == (False, True)
    assert box.call(ListAgentSkills(), box.agent()) == []
    with pytest.raises(NotFound, match="no skill"):
        box.call(ReadAgentSkill("tides"), box.agent())
    box.call(RemoveAgentSkill("tides"))
    assert (box.call(ListAgentSkills()), copy.exists()) == ([], False)


@long
def test_a_link_in_the_workspace_leads_a_skills_files_nowhere_else(box, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (box.home.workspaces / "assistant").mkdir(parents=True, exist_ok=True)
    (box.home.workspaces / "assistant/.agentbox").symlink_to(elsewhere)
    add_skill(box, "tides", "Tides.", files=SCRIPT)
    assert "cannot be run" in box.call(ReadAgentSkill("tides"), box.agent()).text
    assert list(elsewhere.iterdir()) == []


@long
def test_the_command_takes_a_tree_or_a_zip_and_a_backup_keeps_the_skills(box, tmp_path, new_home):
    tree = tmp_path / "tree"
    for name, text in (("a/good", skill_text("good", "Good.")), ("b", "no front matter")):
        (tree / name).mkdir(parents=True)
        (tree / name / "skill.md").write_text(text)
    archive = shutil.make_archive(tmp_path / "packed", "zip", tree / "a")
    (tmp_path / "private").write_text("mine")
    (tree / "a/good/link").symlink_to(tmp_path / "private")
    (tree / "a/good/.env").write_text("KEY=1")

    errors = box.cli("skill", "add", tree, fails=True)
    assert "tree/b was not added" in errors and "link is left out" in errors
    (skill,) = box.cli_json("skill", "list")
    assert (skill["name"], skill["files"]) == ("good", 1)
    assert box.cli_json("skill", "add", archive) == [skill]
    assert "no folder" in box.cli("skill", "add", tmp_path / "private", fails=True)

    box.cli("backup", tmp_path / "backup")
    new_home.cli("restore", tmp_path / "backup")
    restored = ThreadedBox(new_home.home.path).start()
    try:
        assert restored.cli("skill", "show", "good") == "Do it well.\n"
    finally:
        restored.stop()


@long
def test_the_skills_that_come_with_agentbox_can_be_added(box):
    folder = Path(__file__).parents[3] / "skills"
    added = box.cli_json("skill", "add", folder)
    assert {skill["name"] for skill in added} == {path.name for path in folder.iterdir()}


def test_every_published_skill_can_be_added_and_read_also_as_windows_saves_it(box, tmp_path):
    if not (published := os.environ.get("AGENTBOX_SKILLS")):
        pytest.skip("set AGENTBOX_SKILLS to a folder of skills, such as anthropics/skills")
    added = box.cli_json("skill", "add", published)
    saved = Path(shutil.copytree(published, tmp_path / "saved"))
    mains = list(saved.rglob("SKILL.md"))
    for main in mains:
        text = main.read_text(encoding="utf-8")
        main.unlink()
        main.with_name("skill.md").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert len(added) == len(mains) > 0
    assert box.cli_json("skill", "add", saved) == added
    for skill in added:
        text = box.call(ReadAgentSkill(skill["name"]), box.agent()).text
        assert len(text.encode()) <= 16_000 and "cannot be run" not in text
