"""A connection between a gateway and an engine. Each proves that it has the secret, which is never sent.

Values then go as pickles, each signed with a key of this connection's own and checked before it is opened.
"""

import asyncio
import hmac
import os
import pickle
import socket
import struct
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from tailtwin.model.errors import EngineError, InputError, inside
from tailtwin.model.files import read_text
from tailtwin.model.pickling import pickled
from tailtwin.real.programs import PROTOCOL

LEAST_SECRET_CHARACTERS = 16
MAX_FRAME_BYTES = 2**28
_GREETING = struct.Struct("!8sI32s")
_HEAD = struct.Struct("!I32s")
_NAME = b"tailtwin"


def read_secret(file: str | os.PathLike[str]) -> bytes:
    with inside(file):
        secret = read_text(Path(file)).strip()
        if len(secret) < LEAST_SECRET_CHARACTERS:
            raise InputError(
                f"a secret needs {LEAST_SECRET_CHARACTERS} characters or more; try `openssl rand -hex 32`"
            )
    return secret.encode()


def signature(key: bytes, content: bytes) -> bytes:
    return hmac.digest(key, content, "sha256")


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.strip().rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise InputError(f"{address!r} should be written as HOST:PORT")
    return host.strip("[]"), int(port)


def address_of(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class Wire:
    """It reads no further than it is asked to, so its socket can go on to carry messages."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket, self._loop = connection, asyncio.get_running_loop()
        self._sent, self._received, self._turn = count(), count(), asyncio.Lock()

    @classmethod
    async def dial(cls, address: str, secret: bytes) -> "Wire":
        host, port = split_address(address)
        wire = cls(socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET))
        try:
            await wire._loop.sock_connect(wire.socket, (host, port))
            await wire.greet(secret, is_dialler=True)
        except BaseException:
            wire.close()
            raise
        return wire

    async def greet(self, secret: bytes, is_dialler: bool) -> None:
        """The dialler gives its proof first, so a stranger who connects learns nothing to guess against."""
        ours = _GREETING.pack(_NAME, PROTOCOL, os.urandom(32))
        await self._loop.sock_sendall(self.socket, ours)
        theirs = await self._read(_GREETING.size)
        if _GREETING.unpack(theirs)[:2] != (_NAME, PROTOCOL):
            raise EngineError(f"it does not speak version {PROTOCOL} of tailtwin's protocol")
        self._sending_key = signature(secret, bytes([is_dialler]) + ours + theirs)
        self._receiving_key = signature(secret, bytes([not is_dialler]) + theirs + ours)
        if is_dialler:
            await self._loop.sock_sendall(self.socket, signature(self._sending_key, b""))
        proof = await self._read(32)
        is_right = hmac.compare_digest(proof, signature(self._receiving_key, b""))
        if not is_dialler:
            answer = signature(self._sending_key, b"") if is_right else bytes(32)
            await self._loop.sock_sendall(self.socket, answer)
        if not is_right:
            raise EngineError("it has another secret")

    async def send(self, value: Any) -> None:
        content = pickled(value)
        async with self._turn:
            signed = signature(self._sending_key, next(self._sent).to_bytes(8) + content)
            await self._loop.sock_sendall(self.socket, _HEAD.pack(len(content), signed) + content)

    async def receive(self) -> Any:
        size_bytes, signed = _HEAD.unpack(await self._read(_HEAD.size))
        content = await self._read(size_bytes) if size_bytes <= MAX_FRAME_BYTES else b""
        expected = signature(self._receiving_key, next(self._received).to_bytes(8) + content)
        if not hmac.compare_digest(signed, expected):
            raise EngineError("a message was altered on its way")
        return pickle.loads(content)

    def hang_up(self) -> None:
        """Whatever is reading or writing fails, and may then close it."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        if self.socket.fileno() >= 0:  # The next socket may get its number before the loop has let go.
            self._loop.remove_reader(self.socket)
            self._loop.remove_writer(self.socket)
        self.socket.close()

    async def _read(self, size_bytes: int) -> bytes:
        content = bytearray()
        while len(content) < size_bytes:
            if not (part := await self._loop.sock_recv(self.socket, min(size_bytes - len(content), 2**18))):
                raise EngineError("it closed the connection")
            content += part
        return bytes(content)
