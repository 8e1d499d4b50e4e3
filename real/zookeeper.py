"""A session with ZooKeeper that outlasts its outages: what was announced and watched is so again after."""

import asyncio
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kazoo.client import KazooClient
from kazoo.exceptions import KazooException, NoNodeError
from kazoo.handlers.threading import KazooTimeoutError

from tailtwin.model.errors import InputError

DEFAULT_ROOT = "tailtwin"
CONNECT_S = 10
RETRY_S = 0.2

Listing = dict[str, bytes]


class Session:
    """Paths are relative to the root in the address. `client` is kazoo's, and blocks."""

    def __init__(self, address: str, timeout_s: float = 4) -> None:
        """`address` is `host:port[,host:port...][/root]`. A member that is silent for `timeout_s` is gone."""
        hosts, _, root = address.partition("/")
        self._address, self._root = address, "/" + (root.strip("/") or DEFAULT_ROOT)
        logging.getLogger("kazoo").setLevel(logging.CRITICAL)  # It logs each attempt to connect.
        try:
            retry = {"max_tries": -1, "delay": RETRY_S / 4, "max_delay": RETRY_S}
            self.client = KazooClient(hosts, timeout_s, connection_retry=retry)
        except ValueError as error:
            raise InputError(f"{address!r} is not a ZooKeeper address: {error}") from None
        self._announced: dict[str, bytes | None] = {}
        self._watchers: dict[str, Callable[[Listing], object]] = {}
        self._listings: dict[str, Listing] = {}
        self._stale, self._has_stopped = threading.Event(), False

    async def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        await asyncio.to_thread(self._connect)
        threading.Thread(target=self._keep_up, daemon=True).start()

    async def stop(self) -> None:
        """What it announced goes at once."""
        self._has_stopped = True
        self._wake()
        await asyncio.to_thread(self.client.stop)
        self.client.close()

    def announce(self, path: str, content: bytes) -> None:
        """Keep a node there for as long as this process lives. It takes the place of any other."""
        self._announced[path] = content
        self._wake()

    def withdraw(self, path: str) -> None:
        self._announced[path] = None
        self._wake()

    def watch(self, folder: str, on_change: Callable[[Listing], object]) -> None:
        """Tell `on_change`, on the asyncio loop, what each child holds: soon, and whenever that changes."""
        self._watchers[folder] = on_change
        self._wake()

    def _connect(self) -> None:
        try:
            self.client.start(CONNECT_S)
            self.client.ensure_path(self._root)
        except (KazooException, KazooTimeoutError) as error:
            raise InputError(f"ZooKeeper at {self._address} cannot be used: {error!r}") from None
        self.client.chroot = self._root
        self.client.add_listener(self._wake)

    def _wake(self, *_: Any) -> None:
        self._stale.set()

    def _keep_up(self) -> None:
        patience_s = None
        while not self._has_stopped:
            self._stale.wait(patience_s)
            self._stale.clear()
            try:
                for path, content in list(self._announced.items()):
                    self._put(path, content)
                for folder, on_change in list(self._watchers.items()):
                    if (listing := self._list(folder)) != self._listings.get(folder):
                        self._listings[folder] = listing
                        self._loop.call_soon_threadsafe(on_change, listing)
                patience_s = None
            except KazooException:
                patience_s = RETRY_S

    def _put(self, path: str, content: bytes | None) -> None:
        with suppress(NoNodeError):
            held, stat = self.client.get(path)
            is_ours = stat.ephemeralOwner == (self.client.client_id or [None])[0]
            if is_ours and content is not None:
                if held != content:
                    self.client.set(path, content)
                return
            if is_ours or content is not None:
                self.client.delete(path)
        if content is not None:
            self.client.create(path, content, ephemeral=True, makepath=True)

    def _list(self, folder: str) -> Listing:
        self.client.ensure_path(folder)
        names = sorted(self.client.get_children(folder, self._wake))
        reads = [self.client.get_async(f"{folder}/{name}", self._wake) for name in names]
        listing = {}
        for name, read in zip(names, reads, strict=True):
            with suppress(NoNodeError):
                listing[name] = read.get()[0]
        return listing
