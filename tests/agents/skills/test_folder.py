"""A skill's folder, as people write and save it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentbox.agents.skills.folder import packed
from agentbox.agents.skills.reading import PART_BYTES, page_of
from agentbox.agents.skills.shelf import Shelf
from agentbox.api.agent_skills import AgentSkill, ReadAgentSkill, SkillFile
from agentbox.errors import Invalid, NotFound
from tests.agents.skills.support import skill_text

TEXT = skill_text("tide-tables", "Read tides. Use when: sailing")


def read(text, name="SKILL.md", folder=""):
    content = text if isinstance(text, bytes) else text.encode()
    return packed([SkillFile(name, content)], folder)[0]


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.replace("\n", "\r").encode(),
    ],
)
def test_a_bom_other_line_ends_and_a_lower_case_name_give_the_very_same_skill(saved):
    assert read(saved, "skill.md") == read(TEXT)


@pytest.mark.parametrize(
    "front",
    [
        '\n--- \nName: Tide Tables\nDescription: "Read tides. Use when: sailing"\n---\t',
        "---\ndescription: >-\n  Read tides.\n  Use when: sailing\nmetadata: {a: [1]}\n---",
        "---\nname:\ttide_tables\ndescription: Read tides.\n  Use when: sailing\n---",
        "---\ndescription:\xa0'Read tides. Use when: sailing'\nargument-hint: [a] [b]\n---",
    ],
)
def test_front_matter_whose_meaning_is_plain_is_taken(front):
    skill = read(front, folder="tide-tables")
    assert (skill.name, skill.description) == ("tide-tables", "Read tides. Use when: sailing")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# Tides", "no front matter"),
        ("---\nname: a\n---\n", "no description"),
        ("---\ndescription: a\n---\n", "needs a name"),
        ('---\nname: a\ndescription: "open\n---\n', "line 4 is not YAML"),
        ("---\n" + "- " * 2000 + "\n---\n", "not YAML"),
        (TEXT.replace("Read", "Lié").encode("latin-1"), "UTF-8"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(text, cause):
    with pytest.raises(Invalid, match=cause):
        read(text)


@pytest.mark.parametrize("path", ["../a", "/etc/a", "a\\..\\..\\b", "", "a\0", "SKILL.md/a"])
def test_no_file_lies_outside_the_folder(path):
    with pytest.raises(Invalid, match="Rename"):
        packed([SkillFile("SKILL.md", TEXT.encode()), SkillFile(path, b"")], "")


@given(st.text(" \n\t:-#'\"[]{}&*!|>\\ab\x00é", max_size=40))
def test_any_front_matter_gives_a_skill_or_a_clear_error(noise):
    try:
        skill = read(f"---\nname: a\ndescription: {noise}\n---\n")
    except Invalid as error:
        assert "SKILL.md" in str(error)
    else:
        assert skill.description == " ".join(skill.description.split()) != ""


@given(st.text("aé語\n", min_size=1, max_size=6), st.integers(1, 3 * PART_BYTES))
def test_the_parts_of_a_file_add_up_to_it(piece, length):
    text = (piece * length)[:length]
    files = [SkillFile("SKILL.md", TEXT.encode()), SkillFile("a.md", text.encode())]
    skill, archive = packed(files, "")
    parts = []
    with pytest.raises(NotFound, match="ends with part"):
        while True:
            page = page_of(skill, archive, ReadAgentSkill("a", "A.md", len(parts) + 1), "")
            parts.append(page.partition("\n\n[Part")[0])
    assert "".join(parts) == text and all(len(one.encode()) <= PART_BYTES for one in parts)


@given(st.lists(st.text("aé語 ", min_size=1, max_size=300), max_size=60), st.integers(100, 2000))
def test_a_catalogue_fits_its_room_and_names_or_counts_every_skill(descriptions, room):
    skills = [AgentSkill(f"s{n}x", text, (), 1, 1, "") for n, text in enumerate(descriptions)]
    catalogue = Shelf(skills).catalogue(room)
    left_out = sum(skill.name not in catalogue for skill in skills)
    assert len(catalogue.encode()) <= room + 5
    assert not left_out or catalogue.endswith(f"and {left_out} more")
