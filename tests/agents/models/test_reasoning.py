import random

import pytest

from agentbox.agents.models.reasoning import ReasoningFilter

SAME = object()
CASES = [
    ("<think>hm</think>\n\nYes.", "Yes."),
    (" <THINKING>hm</Thinking>Yes.", "Yes."),
    ("[THINK]hm[/THINK]Yes.", "Yes."),
    ("◁think▷hm◁/think▷Yes.", "Yes."),
    ("<|channel|>analysis<|message|>hm<|end|><|channel|>final<|message|>Yes.", "Yes."),
    ("<think>a</think><think>b</think>Yes.", "Yes."),
    ("Let me see.\n</think>\n\nYes.", "Yes."),
    ("<think>Yes.", "Yes."),
    ("<think>Yes.</think>", "Yes."),
    ("Yes.</think>", "Yes."),
    ("Close it with </think> and go on.", SAME),
    ("Close it with `</think>`.", SAME),
    ("It writes <think>so</think> first.", SAME),
    ("<b>1 < 2</b> [t", SAME),
]


def filtered(text, seed, **options):
    chance, reader, given = random.Random(seed), ReasoningFilter(**options), ""
    while text:
        length = chance.randint(1, 12)
        given += reader.feed(text[:length])
        text = text[length:]
    return given + reader.end(is_whole=True), reader


@pytest.mark.parametrize(("text", "answer"), CASES)
def test_only_the_answer_is_left_however_the_text_is_split(text, answer):
    answer = text if answer is SAME else answer
    for seed in range(50):
        streamed, reader = filtered(text, seed)
        assert reader.text == answer
        assert streamed == answer or reader.closed_unopened
        assert filtered(text, seed, hold=True)[0] == answer


@pytest.mark.parametrize("start", ["Strip all before\n", "It ends with:\n\n", "Then,\n\t"])
def test_a_tag_within_a_sentence_ends_reasoning_only_for_a_model_known_to_start_in_it(start):
    text = f"{start}</think>\nand keep the rest."
    for seed in range(50):
        streamed, reader = filtered(text, seed)
        assert (streamed, reader.text, reader.closed_unopened) == (text, text, False)
        assert filtered(text, seed, hold=True)[0] == "and keep the rest."
