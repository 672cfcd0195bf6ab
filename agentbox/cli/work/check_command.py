"""A check's command, from a line that was typed as for a shell."""

import re
import shlex

from agentbox.errors import Invalid

_QUOTED = re.compile(r"\\.|'[^']*'|\"(?:\\.|[^\"\\])*\"", re.DOTALL)
_SHELL_SYNTAX = re.compile(r"[&|;<>$`\n]|^\w+=")


def words(line: str) -> tuple[str, ...]:
    """Without a shell, `&& npm run lint` would be three more arguments to the tests."""
    line = line.strip()
    try:
        plain = tuple(shlex.split(line))
    except ValueError as error:
        raise Invalid(f"--command cannot be read: {error}.") from None
    return ("sh", "-c", line) if _SHELL_SYNTAX.search(_QUOTED.sub("'", line)) else plain
