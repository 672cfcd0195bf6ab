"""Tokens of storage format 1, which did not say where they came from."""

import json
import time
from contextlib import closing
from hashlib import sha256

import apsw

from agentbox.api.access import PairDevice, UnpairDevice
from agentbox.identity.keystore import KeyStore
from agentbox.nostr.keys import SecretKey
from agentbox.storage.migrate import APPLICATION_ID, MIGRATIONS
from tests.access.test_endings import status
from tests.support.box import ThreadedBox


def store_in_format_1(home, grants):
    with closing(apsw.Connection(str(home.database))) as db:
        for script in sorted(MIGRATIONS[0].glob("*.sql")):
            db.execute(script.read_text()).fetchall()
        db.pragma("application_id", APPLICATION_ID)
        db.pragma("user_version", 1)
        for grant in grants:
            row = grant["key"], grant["role"], grant.get("scope", ""), json.dumps(grant).encode()
            db.execute("INSERT INTO grants (key, role, scope, record) VALUES (?, ?, ?, ?)", row)


def test_an_old_token_works_for_as_long_as_the_grant_that_it_came_from(tmp_path, request):
    def grant(key, role, age, **fields):
        return {"key": key, "role": role, "issued_at": int(time.time()) - age, **fields}

    box = ThreadedBox(tmp_path / "home", '[adapters]\npods = "off"\n')
    request.addfinalizer(box.stop)
    (keys := KeyStore(box.home)).ensure_operator()
    holders = {name: SecretKey.generate().pubkey for name in ("paired", "again", "unbanned")}
    holders |= {"operator": keys.operator.pubkey, "agent": box.agent().pubkey}
    tokens = [
        grant(key, "token", 50, scope=sha256(f"abx_{name}".encode()).hexdigest())
        for name, key in holders.items()
    ]
    others = [
        grant(holders["operator"], "operator", 100),
        grant(holders["agent"], "agent", 100, scope="assistant"),
        grant(holders["paired"], "device", 100),
        grant(holders["again"], "device", 10),
        grant(holders["unbanned"], "device", 100),
        grant(holders["unbanned"], "banned", 20, revoked_at=int(time.time()) - 10),
    ]
    store_in_format_1(box.home, tokens + others)

    box.start()
    working = {name for name in holders if status(box, f"abx_{name}") == 200}
    assert working == {"operator", "agent", "paired"}
    box.call(UnpairDevice(holders["paired"]))
    box.call(PairDevice(holders["paired"]))
    assert status(box, "abx_paired") == 401
