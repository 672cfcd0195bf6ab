"""The manual against the product."""

import re
from itertools import takewhile

import pytest

from tests.references import REFERENCES, ROOT, commands, operations

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("skills/*/SKILL.md")])


@pytest.mark.parametrize("name", REFERENCES)
def test_a_generated_reference_is_current(name):
    assert (ROOT / name).read_text() == REFERENCES[name](), "run `python -m tests.references`"


def test_the_box_serves_exactly_the_operations_in_the_reference(box):
    assert set(box.parts.core.operations.handlers) == set(operations())


def test_every_link_between_pages_leads_somewhere():
    links = [
        (page, to)
        for page in PAGES
        for to in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    ]
    assert [(page.name, to) for page, to in links if not (page.parent / to).exists()] == []


def test_every_link_to_a_section_finds_its_heading():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()))
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    broken = [
        (page.name, to, anchor)
        for page in PAGES
        for to, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text())
        if anchor not in anchors(page.parent / to if to else page)
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def shown_commands(text):
    """Those in shell blocks and in code spans, without their quoted arguments."""
    for block, span in re.findall(r"(?s)```(?:sh|console)\n(.*?)```|```.*?```|`([^`]+)`", text):
        code = re.sub(r"\"[^\"]*\"|'[^']*'|#.*", "", block or span.replace("\n", " "))
        yield from map(str.split, re.findall(r"(?m)(?:^|\| )(agentbox [a-z][^|\n]*)", code))


def test_every_command_and_option_that_a_page_shows_exists():
    known, unknown = dict(commands()), []
    groups = {name.rpartition(" ")[0] for name in known}
    for page in PAGES:
        for words in shown_commands(page.read_text()):
            if command := known.get(" ".join(words[:3])) or known.get(" ".join(words[:2])):
                flags = {flag for p in command.params for flag in p.opts + p.secondary_opts}
                own = takewhile(lambda word: word != "--", words)
                unknown += [(page.name, w) for w in own if w[:2] == "--" and w not in flags]
            elif " ".join(words) not in groups and not any(w.endswith(":") for w in words):
                unknown.append((page.name, words))
    assert unknown == []
