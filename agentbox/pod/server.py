"""The pods as a part of the box."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web

from agentbox.api import pod as api
from agentbox.core.behalf import for_operator
from agentbox.core.core import Core, Part
from agentbox.core.offload.worker import Offload
from agentbox.identity.did import did
from agentbox.pod import paths, template
from agentbox.pod.access import wac
from agentbox.pod.access.lookups import Lookups
from agentbox.pod.access.mandates import Mandates
from agentbox.pod.access.permissions import Access
from agentbox.pod.access.shares import Shares
from agentbox.pod.access.wac import Caller
from agentbox.pod.access.who_has_access import WhoHasAccess
from agentbox.pod.archive import Archive
from agentbox.pod.http import headers, notifications, request
from agentbox.pod.http.methods import ExternalStore, Resources
from agentbox.pod.paths import Location
from agentbox.pod.reader import Reader
from agentbox.pod.store import Store
from agentbox.pod.writer import Writer
from agentbox.storage.database import Transaction


class PodServer(Part):
    def __init__(self, core: Core) -> None:
        self._core = core
        self.offload = Offload(core, "rdf")
        self.store = store = Store(core.db, core.blobs, core.settings.pod.quota_bytes)
        self.listeners = store.listeners
        self.lookups = Lookups(core, store)
        self.access = access = Access(core, store, self.lookups)
        self.reader = Reader(store, access, self.offload)
        self.writer = Writer(core, store, access, self.offload)
        self.resources = Resources(access, self.reader, self.writer)
        self._channels = notifications.Notifications(core.addresses, store, access, self.offload)
        store.listeners.append(self._channels.on_change)
        self.mandates = Mandates(core, store, self.writer)
        self._archive = Archive(core, store, self.writer)
        self.holders = WhoHasAccess(core, store, self.lookups, access, self.named)
        self.shares = Shares(core, store, self.writer, self.mandates, self.named)
        self.parts: list[Part] = [self, self.mandates, self._archive, self.holders, self.shares]

    def use_external_store(self, store: ExternalStore) -> None:
        self.resources.external = store

    def routes(self) -> Sequence[web.RouteDef]:
        served = {
            headers.STORAGE_DESCRIPTIONS + "{pod:[0-9a-f]{64}}": self._channels.describe_storage,
            notifications.SERVICE: self._channels.subscribe,
            notifications.SERVICE + "{token}": self._channels.connect,
            r"/pods/{path:[\s\S]*}": self.resources.serve,
        }
        handler = partial(request.handler, self._core, self.lookups)
        return [
            web.get(api.EXPORT, self._archive.send, allow_head=False),
            web.put(api.IMPORT, handler(self._archive.receive)),
            *(web.route("*", path, handler(serve)) for path, serve in served.items()),
        ]

    async def prepare(self) -> None:
        self._core.blobs.sweep()
        for owner in (self._core.operator, *self._core.agents().values()):
            await self.create(owner)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await self.offload.close()
            await self.lookups.close()

    async def settings_changed(self) -> None:
        self.store.quota = self._core.settings.pod.quota_bytes

    async def hang_up(self) -> None:
        self._channels.hang_up()

    async def create(self, owner: str) -> None:
        """Make a key's pod, unless it has one."""
        core = self._core
        root = self.locate(owner, "/")

        def create(tx: Transaction) -> None:
            if self.store.add_pod(tx, owner, template.new_pod(root, core.operator)):
                core.activity.record(tx, core.operator, "create", root.name)

        if not self.store.has_pod(owner):
            await core.db.write(create)

    def on_sale(self) -> Iterator[tuple[str, int]]:
        """The path and price of what anyone may pay to read, where an ACL sets that price."""
        for pod in (self._core.operator, *self._core.agents().values()):
            for path, rules in self.store.acls(pod).items():
                for rule in rules:
                    where = self.locate(pod, paths.subject(path))
                    for_all = not rule.classes.isdisjoint({wac.EVERYONE, wac.AUTHENTICATED})
                    if rule.price and for_all and wac.READ in rule.modes and self.store.get(where):
                        yield where.name, rule.price

    def locate(self, owner: str, path: str) -> Location:
        return Location(self._core.addresses.public, owner, paths.canonical(path))

    def named(self, owner: str | None, path: str) -> Location:
        """A place as an operation names it. With no owner, it is in the operator's pod."""
        if paths.is_url(path) and (where := paths.locate(path, self._core.addresses.bases)):
            owner, path = where.pod, where.path
        return self.locate(self.store.owner(self._core.operator if owner is None else owner), path)

    async def members(self, caller: str, container: Location) -> list[api.Member]:
        self.store.owner(container.pod)  # Refuses a key that has no pod here.
        asker = Caller(did(caller), for_guest=not for_operator(self._core.grants))
        return await (self.resources.external or self.reader).members(asker, container)
