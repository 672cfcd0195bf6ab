"""Earlier conversations, and what needs the operator, in a terminal."""

from collections.abc import Callable
from datetime import datetime
from functools import cache
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from agentbox.api import attention
from agentbox.api import conversations as api
from agentbox.api.agents import ListAgents
from agentbox.cli.shared.group import Group, Report, call
from agentbox.cli.shared.terminal import table
from agentbox.config.agents import FIRST_AGENT
from agentbox.config.file import load
from agentbox.home import Home

commands = Group()
history = commands.group("history", "List, read and search your conversations.")

Agent = Annotated[str | None, typer.Option(metavar="NAME", help="Whose, if you have several.")]
Before = Annotated[str | None, typer.Option(help="Where the page before ended.")]
Limit = Annotated[int, typer.Option(min=1, max=1000, help="How many to show.")]


@cache
def _zone() -> ZoneInfo:
    return load(Home.default().config).operator.zone


def local_time(at: int) -> str:
    return f"{datetime.fromtimestamp(at, _zone()):%Y-%m-%d %H:%M %Z}"


def _named(agent: str | None) -> str:
    names = [agent] if agent else [each.name for each in call(ListAgents())]
    return names[0] if len(names) == 1 else FIRST_AGENT


def _more(total: int, following: object) -> list[str]:
    return [] if following is None else [f"There are {total:,}. For more: --before {following}"]


@history.reports("list")
def list_conversations(agent: Agent = None, before: Before = None, limit: Limit = 20) -> Report:
    """List your conversations, ended ones too, the latest first."""
    page = call(api.ListConversations(_named(agent), before, limit))
    rows = [
        (each.id, local_time(each.updated_at), "open" if each.is_open else "ended", each.title)
        for each in page.conversations
    ]
    return Report(
        page.conversations, table(rows) or "There are none.", _more(page.total, page.next)
    )


@history.reports("show")
def show(
    conversation: Annotated[str, typer.Argument(metavar="[ID]")] = api.CURRENT,
    agent: Agent = None,
    before: Annotated[int | None, typer.Option(min=0, help="End below this number.")] = None,
    limit: Limit = 50,
) -> Report:
    """Print the last messages of a conversation: the open one, unless an ID is given."""
    name = _named(agent)
    read = call(api.ReadConversation(name, conversation.strip(), before, limit))
    shown = [_message(name, message) for message in read.messages]
    shown += [f"{turn.state}: {turn.text}" for turn in read.turns if turn.can_stop and turn.text]
    first = read.messages[0].number if read.messages else 0
    text = "\n\n".join(shown) or "Nothing has been said."
    return Report(read.messages, text, _more(read.total, first or None))


def _message(name: str, message: api.ChatMessage) -> str:
    """The text is indented, so that no message can pose as another's heading."""
    heading = [f"#{message.number}", name if message.by_agent else "you", local_time(message.at)]
    if cost := message.cost:
        heading.append(f"{cost.input_tokens + cost.output_tokens:,} tokens")
        heading += [] if cost.usd is None else [f"${cost.usd:.4f}"]
    lines = [f"[{action}]" for action in message.actions] + message.text.splitlines()
    lines += [f"[{file.summary}: {file.path}]" for file in message.files]
    return "\n    ".join(["  ".join(heading), *lines])


@history.reports("search")
def search(
    words: list[str], agent: Agent = None, before: Before = None, limit: Limit = 20
) -> Report:
    """Find the messages that hold all these words, the latest first."""
    found = call(api.SearchMessages(_named(agent), " ".join(words), before, limit))
    rows = [
        (hit.conversation, f"#{hit.number}", local_time(hit.at), hit.excerpt)
        for hit in found.messages
    ]
    return Report(
        found.messages, table(rows) or "No message has those words.", _more(found.total, found.next)
    )


@commands.calls("now", attention.GetAttention)
def now(waiting: attention.Attention) -> str:
    """Show what needs you, and the command for each."""
    counts = [
        (waiting.approvals, "Approvals that wait", "agentbox approvals"),
        (waiting.failed_jobs, "Jobs that failed", "agentbox job list --failed"),
    ]
    lines = ["The box is on hold after a restore: agentbox resume"] * waiting.on_hold
    lines += [f"{what}: {count:,}. See `{command}`." for count, what, command in counts if count]
    if waiting.decisions:
        lines.append(
            f"Tasks that wait for you: {waiting.decisions:,}. See `agentbox task show ID`."
        )
        tasks = call(attention.ListWaitingTasks(limit=10)).tasks
        lines.append(table((f"  {task.id[:12]}", task.title, task.why) for task in tasks))
    for budget in waiting.budgets:
        amount: Callable[[float], str] = (
            "${:,.2f}" if budget.unit == "usd" else "{:,.0f} sats"
        ).format
        used = f"{amount(budget.spent)} of {amount(budget.limit)}"
        lines.append(f"{budget.agent or 'The box'} has used {used} today for {budget.covers}.")
    return "\n".join(lines) or "Nothing needs you."


@commands.calls("lately", attention.ListHappenings, "--query --before --limit")
def lately(page: attention.Happenings) -> Report:
    text = table((local_time(each.at), each.text) for each in page.happenings)
    return Report(page.happenings, text or "Nothing was found.", _more(page.total, page.next))
