"""One long conversation, with Markdown in its answers, and short ones that hold as many again."""

from tests.console.chat_support import store_conversation

ANSWER = "Here is **step {0}**, with a [link](https://example.com):\n\n- one\n- two\n\n" * 3
CODE = "```python\nprint({0})\n```"
SHORT = 20


def fill(box, count):
    texts = [(ANSWER + CODE if n % 2 else "Question {0}").format(n) for n in range(count)]
    for first in range(0, count, SHORT):
        store_conversation(box, texts[first : first + SHORT], days_ago=1)
    store_conversation(box, texts, is_open=True)
    return {"chat": ".markdown", "chat/assistant/history": "[aria-label=conversations] [data-row]"}
