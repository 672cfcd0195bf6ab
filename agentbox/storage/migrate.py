"""The storage format: each folder of migrations/ takes a database to the version in its name.

A released folder never changes. To change the format, add the next one.
"""

from pathlib import Path

import apsw

from agentbox.errors import Conflict

APPLICATION_ID = int.from_bytes(b"agbx")
MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("[0-9]*"))
FORMAT_VERSION = int(MIGRATIONS[-1].name)


def migrate(connection: apsw.Connection) -> None:
    found = connection.pragma("user_version")
    if found > FORMAT_VERSION:
        raise Conflict(
            f"{connection.filename} has storage format {found}, and this agentbox reads up to "
            f"{FORMAT_VERSION}. Upgrade agentbox; nothing was changed."
        )
    for folder in MIGRATIONS[found:]:
        with connection:
            for script in sorted(folder.glob("*.sql")):
                connection.execute(script.read_text(encoding="utf-8")).fetchall()
            connection.pragma("application_id", APPLICATION_ID)
            connection.pragma("user_version", int(folder.name))
