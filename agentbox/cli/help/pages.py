"""How help is laid out."""

import re
from collections.abc import Iterable
from typing import Any

from typer.core import TyperCommand, TyperGroup

from agentbox.cli.help.examples import examples_of
from agentbox.cli.help.topics import TOPICS

FIRST_STEPS = [
    "agentbox up",
    "agentbox secret set ANTHROPIC_API_KEY",
    "agentbox agent set assistant --model anthropic:claude-sonnet-5-5",
    'agentbox chat "What can you do?"',
]
_EXAMPLES_OF_A_GROUP = 3

# Typer does not export the types of its contexts and formatters.


class CommandWithExamples(TyperCommand):
    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        _write_examples(formatter, examples_of(_words(ctx)))


class GroupWithExamples(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Typer's own list cuts the summaries short."""
        rows = [(name, _first_sentence(each.help or "")) for name, each in self.commands.items()]
        with formatter.section("Commands"):
            formatter.write_dl(rows)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        _write_examples(formatter, examples_of(_words(ctx))[:_EXAMPLES_OF_A_GROUP])


class FrontPage(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        self.format_usage(ctx, formatter)
        self.format_help_text(ctx, formatter)
        self.format_commands(ctx, formatter)
        options = filter(None, (each.get_help_record(ctx) for each in self.get_params(ctx)))
        with formatter.section("Options"):
            formatter.write_dl(list(options))
        _write_examples(formatter, FIRST_STEPS)
        formatter.write_paragraph()
        formatter.write_text("`agentbox help COMMAND` says more of each, with examples.")

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(len(word) for summaries in TOPICS.values() for word in summaries)
        for title, summaries in TOPICS.items():
            with formatter.section(title):
                formatter.write_dl([(word.ljust(width), text) for word, text in summaries.items()])


def _words(ctx: Any) -> str:
    """What was typed after the program's name."""
    return f"{_words(ctx.parent)} {ctx.info_name}".strip() if ctx.parent else ""


def _first_sentence(help: str) -> str:
    return re.split(r"(?<=\.) (?=[A-Z`])", " ".join(help.split()), maxsplit=1)[0]


def _write_examples(formatter: Any, examples: Iterable[str]) -> None:
    """They are not wrapped, so that each can be copied."""
    if lines := [f"  {example}\n" for example in examples]:
        with formatter.section("Examples"):
            formatter.write("".join(lines))
