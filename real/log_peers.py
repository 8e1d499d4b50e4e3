"""TCP between the nodes of a log's cluster. What cannot be sent is dropped: the roles say it again."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from tailtwin.logbook.messages import PeerMessage
from tailtwin.logbook.terms import Member

MAX_GREETING_BYTES = 1024
MAX_MESSAGE_BYTES = MAX_UNSENT_BYTES = 256 * 2**20
CONNECT_S = 1
_LENGTH_BYTES = 4

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(PeerMessage).decode
_decode_greeting = msgspec.msgpack.Decoder(tuple[str, str, str]).decode


class Peers:
    """A connection goes one way. It begins with the cluster's id, the receiver's name and the sender's."""

    def __init__(self, cluster: str, name: str, deliver: Callable[[str, Any], object]) -> None:
        self.cluster, self.name, self.deliver = cluster, name, deliver
        self._addresses: dict[str, str] = {}
        self._outlets: dict[str, _Outlet] = {}

    async def serve(self, server: socket.socket) -> None:
        self._server = await asyncio.get_running_loop().create_server(lambda: _Inlet(self), sock=server)

    def learn_members(self, members: tuple[Member, ...]) -> None:
        addresses = {member.name: member.address for member in sorted(members)}
        for name in list(self._outlets):
            if addresses.get(name) != self._addresses[name]:
                self._outlets.pop(name).close()
        self._addresses = addresses

    def send(self, to: str, message: Any) -> None:
        outlet = self._outlets.get(to)
        if outlet is None or outlet.is_closed:
            if to not in self._addresses:
                return
            outlet = self._outlets[to] = _Outlet(self._addresses[to])
            outlet.send((self.cluster, to, self.name))
        outlet.send(message)


class _Outlet(asyncio.Protocol):
    def __init__(self, address: str) -> None:
        self.is_closed = False
        self._transport: asyncio.Transport | None = None
        self._early = bytearray()
        self._connecting = asyncio.create_task(self._connect(address))

    def send(self, message: Any) -> None:
        content = _encode(message)
        frame = len(content).to_bytes(_LENGTH_BYTES) + content
        if self._transport is None:
            self._early += frame
        elif self._transport.get_write_buffer_size() < MAX_UNSENT_BYTES and not self._transport.is_closing():
            self._transport.write(frame)

    def close(self) -> None:
        self._connecting.cancel()
        if self._transport:
            self._transport.abort()

    def connection_lost(self, error: Exception | None) -> None:
        self.is_closed = True

    async def _connect(self, address: str) -> None:
        host, _, port = address.rpartition(":")
        with suppress(OSError):
            async with asyncio.timeout(CONNECT_S):
                self._transport, _ = await asyncio.get_running_loop().create_connection(
                    lambda: self, host, int(port)
                )
            self._transport.write(self._early)
        self._early = bytearray()
        self.is_closed |= self._transport is None


class _Inlet(asyncio.Protocol):
    def __init__(self, peers: Peers) -> None:
        self._peers, self._sender, self._unread = peers, "", bytearray()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        unread = self._unread
        unread += data
        try:
            while len(unread) >= _LENGTH_BYTES:
                end = _LENGTH_BYTES + int.from_bytes(unread[:_LENGTH_BYTES])
                if end > (MAX_MESSAGE_BYTES if self._sender else MAX_GREETING_BYTES):
                    raise ValueError("too long")
                if end > len(unread):
                    return
                self._take(unread[_LENGTH_BYTES:end])
                del unread[:end]
        except (ValueError, msgspec.DecodeError):
            self._transport.abort()

    def _take(self, content: bytearray) -> None:
        if self._sender:
            self._peers.deliver(self._sender, _decode(content))
            return
        cluster, receiver, self._sender = _decode_greeting(content)
        if (cluster, receiver) != (self._peers.cluster, self._peers.name):
            raise ValueError("meant for another")
