"""The unit file that runs one home's box."""

import os
import re
import sys
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Self

from agentbox.errors import Invalid
from agentbox.home import HOME_VARIABLE, Home

_MARK = "# Written by `agentbox service install`, which overwrites it."

# It sets none of systemd's confinement. The box confines each program itself, for which bubblewrap
# needs namespaces and may be setuid, and agents work in whichever folders the operator names.
_TEXT = """\
{mark}
# To add to it, run `systemctl --user edit {name}`.

[Unit]
Description=agentbox, a home for AI agents

[Service]
Type=exec
ExecStart={agentbox} up
ExecReload={agentbox} config apply
{home}
# Agents' programs are looked up here.
{path}
Restart=on-failure
RestartSec=5
# The box stops its own programs, and outlives one that runs out of memory.
KillMode=mixed
OOMPolicy=continue

[Install]
WantedBy=default.target
"""


@dataclass(frozen=True)
class Unit:
    home: Home
    file: Path

    @classmethod
    def of(cls, home: Home) -> Self:
        """It is agentbox.service, unless another home has taken that name."""
        settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        folder = settings / "systemd/user"
        digest = sha256(os.fsencode(home.path)).hexdigest()[:8]
        usual = cls(home, folder / "agentbox.service")
        second = cls(home, folder / f"agentbox-{digest}.service")
        is_taken = usual.is_ours and _variable(HOME_VARIABLE, home.path) not in usual._lines()
        return second if is_taken or second.file.exists() else usual

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def is_ours(self) -> bool:
        return _MARK in self._lines()

    def text(self) -> str:
        if re.search(r"""[\x00-\x1f\x7f"'\\$]""", sys.executable):
            raise Invalid(
                f"systemd cannot run {sys.executable!r}. Install agentbox in a folder whose path "
                "has no quote, backslash or $."
            )
        folders = dict.fromkeys(filter(os.path.isabs, os.get_exec_path()))
        return _TEXT.format(
            mark=_MARK,
            name=self.name,
            # A service starts in the user's folder, where a clone must not stand in for us: -P.
            agentbox=f"{_quoted(sys.executable)} -P -m agentbox",
            home=_variable(HOME_VARIABLE, self.home.path),
            path=_variable("PATH", os.pathsep.join(folders)),
        )

    def _lines(self) -> list[str]:
        return self.file.read_text("utf-8", "replace").split("\n") if self.file.exists() else []


def _variable(name: str, value: object) -> str:
    return "Environment=" + _quoted(f"{name}={value}")


def _quoted(text: str) -> str:
    """As systemd.syntax(7) reads it, where % also begins a specifier."""
    escaped = re.sub(r'[\x00-\x1f\x7f"\\]', lambda found: f"\\x{ord(found[0]):02x}", text)
    return '"' + escaped.replace("%", "%%") + '"'
