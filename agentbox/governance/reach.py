"""What a standing rule allows and what a decision brings about, in words for the operator."""

from agentbox.api.governance import Approval
from agentbox.governance.action import quoted, visible

_SHELLS = ("bash", "execute", "shell", "run_shell_command", "developer__shell")


def reach(tool: str) -> str:
    """It follows "may"."""
    kind, _, scope = visible(tool).partition(":")
    match kind:
        case "acp" if scope.lower() in _SHELLS:
            return "run any command"
        case "acp":
            return f'use "{scope}" with any arguments'
        case "mcp":
            guests = ", for other people" if scope.endswith(":guests") else ""
            return f'use "{scope.partition(":")[0]}" with any arguments{guests}'
        case "network":
            return f"connect to {scope} and send it anything"
        case "pay":
            return f"pay {scope} any amount within its limits"
        case "mail":
            return f"send any message to {scope.partition(':')[0]}"
    return f"use {quoted(tool)} with any arguments"


def effect_of_yes(approval: Approval, always_seconds: int | None) -> str:
    """Empty if the action just goes ahead, once."""
    sentences = []
    if approval.is_stranded:
        sentences.append(
            "The turn that asked has ended, so nothing runs now. If "
            f"{approval.agent} asks for exactly this again within an hour, as after /retry, "
            "it goes ahead once."
        )
    if always_seconds:
        sentences.append(
            f"For {_span(always_seconds)}, {approval.agent} may {reach(approval.tool)} without "
            "asking. To end that sooner, use Now in the console, /revoke or `agentbox rule revoke`."
        )
    return " ".join(sentences)


def _span(seconds: int) -> str:
    units = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
    unit = next(unit for unit, size in units.items() if seconds % size == 0)
    count = seconds // units[unit]
    return f"{count} {unit}" if count == 1 else f"{count} {unit}s"
