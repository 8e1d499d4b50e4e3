"""Calls functions from an asyncio loop, over a socket to the gateway."""

import asyncio
import socket
import struct
from contextlib import suppress
from itertools import count

from tailtwin.policies.views import OUTCOMES
from tailtwin.real.channels import End

# A header as `messages.pxd` has it: kind, outcome, flags, size, tag, function and request.
_HEADER = struct.Struct("=BBHIQi12xq24x")
_CALL, _MEASURED, _UNNUMBERED = 1, 1, -1


def new_connection() -> tuple[socket.socket, End]:
    """A client's end, and the gateway's."""
    ours, theirs = socket.socketpair()
    theirs.setblocking(False)
    return ours, End("tcp", (theirs.detach(),))


class GatewayClient:
    """Its calls count in the functions' figures if they are `measured`."""

    def __init__(self, measured: bool) -> None:
        self._flags, self._tags = _MEASURED * measured, count()
        self._waiting: dict[int, asyncio.Future[tuple[str, bytes]]] = {}

    async def open(self, connection: socket.socket) -> None:
        reader, self._writer = await asyncio.open_connection(sock=connection)
        self._hearing = asyncio.create_task(self._take_answers(reader))

    async def call(self, function: int, payload: bytes) -> tuple[str, bytes]:
        """Returns its outcome and its output."""
        tag = next(self._tags)
        answer = self._waiting[tag] = asyncio.get_running_loop().create_future()
        header = _HEADER.pack(_CALL, 0, self._flags, len(payload), tag, function, _UNNUMBERED)
        self._writer.write(header + payload)
        return await answer

    async def _take_answers(self, reader: asyncio.StreamReader) -> None:
        with suppress(EOFError, OSError):  # The gateway's process has gone, and takes this one with it.
            while True:
                _, outcome, _, size_bytes, tag, _, _ = _HEADER.unpack(await reader.readexactly(_HEADER.size))
                output, answer = await reader.readexactly(size_bytes), self._waiting.pop(tag)
                if not answer.cancelled():
                    answer.set_result((str(OUTCOMES[outcome]), output))
