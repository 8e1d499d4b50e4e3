"""Makes the two ends of a channel. None has a name in the file system, so none can be left behind."""

import fcntl
import os
import socket
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

from tailtwin.real.links import RINGS_BYTES

LOOPBACK = "127.0.0.1"

Keep = Callable[[int], int]


class End(NamedTuple):
    """The descriptors that a link takes over: for reading first, then for writing, then shared memory."""

    medium: str
    fds: tuple[int, ...]
    side: int = 0

    def close(self) -> None:
        for fd in self.fds:
            os.close(fd)


def new_channel(medium: str) -> tuple[End, End]:
    with ExitStack() as on_failure:

        def keep(fd: int) -> int:
            on_failure.callback(os.close, fd)
            return fd

        one, other = {"ring": _rings, "pipe": _pipes, "stream": _streams, "tcp": _connection}[medium](keep)
        on_failure.pop_all()
    return End(medium, one), End(medium, other, 1)


def new_signal() -> End:
    return End("signal", (os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK),))


def socket_end(connection: socket.socket) -> End:
    connection.setblocking(False)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return End("tcp", (connection.detach(),))


def shared_memory(size_bytes: int) -> int:
    """Of a fixed size: a process that shrank it would fault the others."""
    fd = os.memfd_create("tailtwin", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    os.ftruncate(fd, size_bytes)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL)
    return fd


def _rings(keep: Keep) -> list[tuple[int, ...]]:
    one, other, memory = keep(*new_signal().fds), keep(*new_signal().fds), keep(shared_memory(RINGS_BYTES))
    return [(one, other, memory), tuple(keep(os.dup(fd)) for fd in (other, one, memory))]


def _streams(keep: Keep) -> list[tuple[int, ...]]:
    inward, outward = [list(map(keep, os.pipe2(os.O_CLOEXEC | os.O_NONBLOCK))) for _ in range(2)]
    return [(inward[0], outward[1]), (outward[0], inward[1])]


def _pipes(keep: Keep) -> list[tuple[int, ...]]:
    one, other = _streams(keep)
    overflows = [keep(os.memfd_create("tailtwin")) for _ in range(2)]
    return [(*one, *overflows), (*other, *[keep(os.dup(fd)) for fd in reversed(overflows)])]


def _connection(keep: Keep) -> list[tuple[int, ...]]:
    with socket.create_server((LOOPBACK, 0)) as listener:
        near = socket.create_connection(listener.getsockname())
        far, address = listener.accept()
        while address != near.getsockname():  # Another local process got in first.
            far.close()
            far, address = listener.accept()
    return [(keep(*socket_end(connection).fds),) for connection in (near, far)]
