"""Damage to the files that people edit. They have no checksum, but some losses show."""

import apsw

from agentbox.config import Settings
from agentbox.config.agents import FIRST_AGENT
from agentbox.home import Home
from agentbox.identity.did import did

_AGENTS = """
SELECT key, scope FROM grants WHERE role = 'agent' AND CAST(record AS TEXT) ->> 'revoked_at' IS NULL
"""
_WAS_CONFIGURED = """
SELECT 1 FROM (SELECT CAST(entry AS TEXT) AS text FROM activity WHERE instr(entry, '"configure"'))
WHERE text ->> '$.payload.action_verb' = 'configure' AND text ->> '$.payload.object_urn' = ?
"""


def plain_file_faults(home: Home, settings: Settings, db: apsw.Connection) -> list[str]:
    return [*_lost_agent_settings(home, settings, db), *_damaged_secrets(home)]


def _lost_agent_settings(home: Home, settings: Settings, db: apsw.Connection) -> list[str]:
    """Every agent is made with a table in the settings, but the first one needs none until set."""
    return [
        f"{home.config} has lost the table [agents.{name!s}]. Copy it from a backup, or use "
        f"`agentbox agent add {name!s}` to set that agent up again."
        for key, name in db.execute(_AGENTS).fetchall()
        if name not in settings.agents
        and (name != FIRST_AGENT or db.execute(_WAS_CONFIGURED, (did(str(key)),)).get)
    ]


def _damaged_secrets(home: Home) -> list[str]:
    faults = []
    for path in sorted(home.secrets.glob("[A-Z_]*")):
        value = path.read_bytes().strip()
        if not value or b"\0" in value:
            faults.append(
                f"{path} is empty or damaged. Store it again: agentbox secret set {path.name}"
            )
    return faults
