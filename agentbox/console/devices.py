"""The names and last uses of paired devices and signed-in browsers."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf

from apsw import Connection

from agentbox.api import devices as api
from agentbox.core.core import Core, Part
from agentbox.errors import Invalid, NotFound
from agentbox.identity.did import did, parse_key
from agentbox.identity.rights import BROWSER, Grant, Role
from agentbox.nostr.nip19 import npub
from agentbox.storage.database import Transaction

USE_NOTED_EVERY_SECONDS = 60


def store_name(tx: Transaction, device: str, name: str) -> None:
    tx.execute(
        "INSERT INTO devices (id, name) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET name = ?2",
        (device, " ".join(name.split())),
    )


def stored_name(db: Connection, device: str) -> str:
    return db.execute("SELECT name FROM devices WHERE id = ?", (device,)).get or ""


@dataclass
class Devices(Part):
    core: Core
    _noted_at: dict[str, float] = field(default_factory=dict)

    def note_use(self, key: str, token: Grant | None = None) -> None:
        if self.core.grants.holds(key, Role.DEVICE):
            device = key
        elif token and token.is_browser_session:
            device = token.scope
        else:
            return
        now = int(time.time())
        if abs(now - self._noted_at.get(device, -inf)) < USE_NOTED_EVERY_SECONDS:
            return
        self._noted_at[device] = now
        sql = "INSERT INTO devices (id, used_at) VALUES (?1, ?2) "
        sql += "ON CONFLICT DO UPDATE SET used_at = ?2"
        self.core.db.write(lambda tx: tx.execute(sql, (device, now)).fetchall())

    @api.ListDevices.handler
    async def _list(self, _: str, wanted: api.ListDevices) -> api.DevicePage:
        words = wanted.query.casefold().split()
        found = [
            device
            for device in self._all()
            if wanted.paired in (None, device.kind != "session")
            and all(word in f"{device.name} {device.npub or ''}".casefold() for word in words)
        ]
        rest = [device for device in found if _cursor(device) > wanted.after]
        page = rest[: wanted.limit]
        return api.DevicePage(page, len(found), _cursor(page[-1]) if page != rest else None)

    @api.RenameDevice.handler
    async def _rename(self, caller: str, order: api.RenameDevice) -> api.Device:
        if not order.name.strip():
            raise Invalid("name is empty. Give the device a name, such as 'Work phone'.")
        device = self._find(order.id).id

        def rename(tx: Transaction) -> None:
            store_name(tx, device, order.name)
            self.core.activity.record(tx, caller, "rename", did(caller), device=device)

        await self.core.db.write(rename)
        return self._find(device)

    def _find(self, given: str) -> api.Device:
        with suppress(Invalid):
            given = parse_key(given)
        for device in self._all():
            if device.id == given:
                return device
        raise NotFound("No paired device or signed-in browser has that id. It may have ended.")

    def _all(self) -> list[api.Device]:
        grants = self.core.grants
        sessions = [
            token
            for token in grants.active(Role.TOKEN)
            if token.is_browser_session and token.key == self.core.operator
        ]
        return sorted(map(self._describe, [*grants.active(Role.DEVICE), *sessions]), key=_cursor)

    def _describe(self, grant: Grant) -> api.Device:
        device = grant.scope if grant.role is Role.TOKEN else grant.key
        sql = "SELECT name, used_at FROM devices WHERE id = ?"
        name, used_at = self.core.db.reader.execute(sql, (device,)).fetchone() or ("", None)
        times = grant.issued_at, grant.expires_at, used_at
        if grant.role is Role.TOKEN:
            return api.Device(device, "session", name or "A browser", None, *times)
        if BROWSER in grant.modes:
            return api.Device(device, "browser", name or "A browser", None, *times)
        address = npub(grant.key)
        return api.Device(device, "app", name or f"Phone {address[-4:]}", address, *times)


def _cursor(device: api.Device) -> str:
    return f"{device.since:012}-{device.id}"
