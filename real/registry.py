"""What a cluster keeps in ZooKeeper: its engines with their functions, and the application last deployed."""

import asyncio
import hmac
import zlib
from collections.abc import Callable
from urllib.parse import quote, unquote

import msgspec
from kazoo.exceptions import KazooException

from tailtwin.model.errors import EngineError
from tailtwin.real.status import Application
from tailtwin.real.wire import signature
from tailtwin.real.zookeeper import CONNECT_S, Listing, Session

_ENGINES, _APPLICATIONS, _CURRENT = "engines", "applications", "v1"


class Registry:
    def __init__(self, address: str, secret: bytes) -> None:
        self._session, self._secret = Session(address), secret
        self._applications = asyncio.Queue[Application | None]()

    async def start(self) -> Application | None:
        """Returns the application that is deployed, if any is."""
        await self._session.start()
        self._session.watch(
            _APPLICATIONS, lambda listing: self._applications.put_nowait(self._opened(listing))
        )
        return await self._applications.get()

    async def stop(self) -> None:
        await self._session.stop()

    async def next_application(self) -> Application:
        while (application := await self._applications.get()) is None or not self._applications.empty():
            pass
        return application

    async def publish(self, application: Application) -> None:
        """It names code to run, so it is signed: being able to write to ZooKeeper is not enough."""
        content, client = zlib.compress(msgspec.json.encode(application)), self._session.client
        path = f"{_APPLICATIONS}/{_CURRENT}"

        def write() -> None:
            client.ensure_path(path)
            client.set(path, signature(self._secret, content) + content)

        try:
            await asyncio.wait_for(asyncio.to_thread(write), CONNECT_S)
        except (KazooException, TimeoutError) as error:
            raise EngineError(f"it is deployed here, but ZooKeeper could not be told: {error!r}") from None

    def announce(self, address: str, group: str, functions: list[str]) -> None:
        content = msgspec.json.encode({"address": address, "group": group, "functions": functions})
        self._session.announce(f"{_ENGINES}/{quote(address, safe=':')}", content)

    def withdraw(self, address: str) -> None:
        self._session.withdraw(f"{_ENGINES}/{quote(address, safe=':')}")

    async def watch_engines(self, on_change: Callable[[set[str]], object]) -> None:
        """Returns once it has been told of those that there are."""
        told = asyncio.Event()

        def tell(listing: Listing) -> None:
            on_change(set(map(unquote, listing)))
            told.set()

        self._session.watch(_ENGINES, tell)
        await told.wait()

    def _opened(self, listing: Listing) -> Application | None:
        stored = listing.get(_CURRENT, b"")
        if not hmac.compare_digest(stored[:32], signature(self._secret, stored[32:])):
            return None
        return msgspec.json.decode(zlib.decompress(stored[32:]), type=Application)
