"""An answer loads no remote image, as a CommonMark renderer with HTML turned on shows it."""

import html5lib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from agentbox.front_doors.remote_images import ImageFilter, remark_without_images, without_images
from tests.front_doors.test_chat_completions import ask

URL = "//listener.test/canary"
LOADING = [
    f"![a]({URL})",
    f"![a [b] `]`\nc](<{URL}>)",
    f"![a]\n\n[A]: {URL}",
    f"[a]: {URL}\n\n![b][a]",
    f'<IMG alt=">"\nsrc="{URL}">',
    f"<div>\n<img/src={URL}>",
    f'<p style="background: url({URL})">',
    f"<style>@import '{URL}'</style>",
    f"<div>\n```\n<img src={URL}>\n```",
    f" ```\n```\n![a]({URL})",
    f"```\ncode\r```\r![a]({URL})",
    f"```\ncode\n  ````\n![a]({URL})",
]
PARTS = [*LOADING, *"![]():<>`\\\n\r ", "\n\n", "```\n", "\n```\n", "~~~\n", "> ", "- ", "a", URL]
TEXTS = st.lists(st.sampled_from(PARTS), max_size=10).map("".join)


def loads(markdown):
    page = html5lib.parse(MarkdownIt().render(markdown), namespaceHTMLElements=False)
    return any(
        element.tag == "style" or {"src", "style"} & set(element.attrib) for element in page.iter()
    )


@pytest.mark.parametrize("text", LOADING)
def test_each_way_to_write_an_image_shows_as_text(text):
    assert loads(text)
    assert not loads(without_images(text))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(TEXTS, TEXTS, st.integers(1, 7))
def test_no_answer_loads_an_image_however_it_is_cut_into_pieces(step, text, size):
    images = ImageFilter()
    pieces = [images.add(text[start : start + size]) for start in range(0, len(text), size)]
    shown = "".join(pieces) + images.end("")
    assert shown == without_images(text)
    assert not loads(shown)
    assert not loads(f"> {remark_without_images(step)}\n\n{shown}")


@pytest.mark.parametrize(
    "text",
    [
        "Done! See [the table](https://example.org/a) or <https://example.org>.<br />",
        "Use `vec![1, 2]` or `Map<K, V>`, if a < b.\n\nSee [this](https://example.org).",
        f'```html\n<img src="{URL}">\n```\nand\n````md\n![a]({URL})\n```\n````',
    ],
)
def test_links_and_code_are_left_as_they_are(text):
    assert without_images(text) == text


@pytest.mark.parametrize("stream", [False, True])
def test_an_openai_client_gets_an_image_as_text(speaker, stream):
    reply = ask(speaker, f"See !\n[a]\n({URL}) now!", stream=stream)
    parts = [chunk.choices[0].delta for chunk in reply] if stream else [reply.choices[0].message]
    assert "".join(part.content or "" for part in parts) == rf"See ![a]\({URL}) now!"
