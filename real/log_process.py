"""The log's engine as the gateway's process sees it."""

import asyncio
import os
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from tailtwin.model.errors import EngineError, InputError
from tailtwin.model.logbook import Logbook
from tailtwin.model.units import size_bytes
from tailtwin.real.blueprint import Blueprint, LogAccess
from tailtwin.real.channels import shared_memory
from tailtwin.real.children import Child
from tailtwin.real.gateway_client import new_connection


class LogProcess:
    """It fills in `blueprint.log`, so it is made before any node. `client` is for the gateway to open."""

    def __init__(self, blueprint: Blueprint, settings: Logbook) -> None:
        settings = msgspec.structs.replace(settings, dir=settings.dir or blueprint.scratch)
        if settings.dir is None and settings.zookeeper is None:
            raise InputError('logbook: say where the log is kept, as dir = "data", or give zookeeper')
        door, inside = socket.socketpair(type=socket.SOCK_SEQPACKET)
        gateway, self.client = new_connection()
        memory = os.memfd_create("tailtwin"), shared_memory(max(1, size_bytes(settings.cache)))
        blueprint.log = LogAccess(
            settings, secrets.token_bytes(16), secrets.token_urlsafe(9), door.detach(), *memory
        )
        with inside, gateway:
            fds = inside.fileno(), gateway.fileno()
            self.child = Child(_run, blueprint, *fds, os.getpid(), fds=[*fds, *memory])

    async def start(self, on_death: Callable[[], object]) -> None:
        await asyncio.to_thread(self.child.reply)
        loop, pidfd = asyncio.get_running_loop(), os.pidfd_open(self.child.process.pid)

        def died() -> None:
            loop.remove_reader(pidfd)
            os.close(pidfd)
            on_death()

        loop.add_reader(pidfd, died)

    async def stop(self) -> None:
        with suppress(EngineError):
            await self.ask("stop")
        self.child.end()

    async def ask(self, method: str, *arguments: Any) -> Any:
        return await asyncio.to_thread(self.child.ask, method, *arguments)


def _run(*arguments: Any) -> None:
    from tailtwin.real.log_engine import run_engine  # Only that process needs the roles.

    run_engine(*arguments)
