"""Accepts HTTP connections, hands each to an I/O thread, and closes those that stall."""

import asyncio
import resource
import socket
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from tailtwin.model.deployment import Deployment
from tailtwin.model.errors import InputError
from tailtwin.model.units import SECOND, nanoseconds
from tailtwin.real.channels import socket_end
from tailtwin.real.http import HttpClient

IDLE_NS = 75 * SECOND
ACCEPT_PAUSE_S = 0.05

Pages = Mapping[bytes, Callable[[], Awaitable[tuple[int, bytes]]]]  # each gives its status and its text


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on port {port} of {host}: {error}") from None


def url_of(server: socket.socket) -> str:
    host, port = server.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Listener:
    def __init__(self, server: socket.socket, gateway: Any, deployment: Deployment, pages: Pages) -> None:
        self.url = url_of(server)
        self.clients: set[HttpClient] = set()
        self.pages = pages
        self.routes: dict[bytes, int] = {}  # the function at each path
        self.manners: dict[
            int, tuple[bool, bool]
        ] = {}  # `http_get` and `query_as_input`, where either is set
        self._server, self._hub = server, gateway.hub
        self.route_to(gateway, deployment)
        self._loop = asyncio.get_running_loop()
        server.setblocking(False)
        self._accepting, self._sweeping = (
            asyncio.create_task(self._accept()),
            asyncio.create_task(self._sweep()),
        )

    def route_to(self, gateway: Any, deployment: Deployment) -> None:
        """Under the lock, if it has clients."""
        for client in list(self.clients):
            client.move_to(gateway)
        self._gateway, self._stall_ns = gateway, nanoseconds(deployment.runtime.client_timeout)
        for index, (name, function) in enumerate(deployment.scenario.functions.items()):
            if function.http_get or function.query_as_input or index in self.manners:
                self.manners[index] = function.http_get, function.query_as_input
            for folder in ("function", deployment.service_of[name]):
                self.routes[f"/{folder}/{name}".encode()] = index

    def ask_page(self, path: bytes, client: HttpClient, number: int) -> None:
        """From an I/O thread."""

        async def answer() -> None:
            status, text = await self.pages[path]()
            with self._hub:
                client.give_page(number, status, text)

        asyncio.run_coroutine_threadsafe(answer(), self._loop)

    def drain(self) -> None:
        """Take no more connections, and close each that there is once its requests are answered."""
        self._accepting.cancel()
        self._loop.remove_reader(self._server)
        self._server.close()
        with self._hub:
            for client in list(self.clients):
                client.take_no_more()

    async def _accept(self) -> None:
        most_clients = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2  # Workers need descriptors too.
        while True:
            while len(self.clients) >= most_clients:
                await asyncio.sleep(ACCEPT_PAUSE_S)
            try:
                end = socket_end((await self._loop.sock_accept(self._server))[0])
            except OSError:
                await asyncio.sleep(ACCEPT_PAUSE_S)
                continue
            client = HttpClient(self, self._now_ns())
            client.on_closed = self._forget
            self.clients.add(client)
            with self._hub:
                client.open(self._gateway, end)

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(min(1, max(self._stall_ns / SECOND / 4, ACCEPT_PAUSE_S)))
            now_ns = self._now_ns()
            for client in list(self.clients):
                if self._stall_ns and client.is_overdue(now_ns, self._stall_ns, IDLE_NS):
                    with self._hub:
                        client.close()

    def _forget(self, client: HttpClient) -> None:
        client.forget()
        self.clients.discard(client)

    def _now_ns(self) -> int:
        return time.monotonic_ns() - self._hub.epoch_ns
