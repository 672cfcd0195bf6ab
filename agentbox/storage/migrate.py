"""The storage format: each folder of migrations/ takes a database to the version in its name.

A released folder never changes. To change the format, add the next one.
"""

from pathlib import Path

import apsw

from agentbox.errors import Conflict, Damaged
from agentbox.storage.connection import add_functions, check_pages

APPLICATION_ID = int.from_bytes(b"agbx")
MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("[0-9]*"))
FORMAT_VERSION = int(MIGRATIONS[-1].name)


def format_of(connection: apsw.Connection) -> int:
    """0 for an empty database. Refuses one that this version must not touch."""
    found: int = connection.pragma("user_version")
    if found > FORMAT_VERSION:
        raise Conflict(
            f"{connection.filename} has storage format {found}, and this agentbox reads up to "
            f"{FORMAT_VERSION}. Upgrade agentbox; nothing was changed."
        )
    is_ours = found > 0 and connection.pragma("application_id") == APPLICATION_ID
    if not is_ours and connection.execute("SELECT count() FROM sqlite_schema").get:
        raise Damaged(
            f"{connection.filename} is another program's database. "
            "Put the box's own back, or restore a backup into a new home; nothing was changed."
        )
    return found


def migrate(connection: apsw.Connection, to: int = FORMAT_VERSION) -> None:
    """In one transaction, so that a kill or a failure leaves the format that was there."""
    if not (folders := MIGRATIONS[format_of(connection) : to]):
        return
    check_pages(connection)
    add_functions(connection)
    with connection:
        for folder in folders:
            for script in sorted(folder.glob("*.sql")):
                connection.execute(script.read_text(encoding="utf-8")).fetchall()
        connection.pragma("application_id", APPLICATION_ID)
        connection.pragma("user_version", to)
