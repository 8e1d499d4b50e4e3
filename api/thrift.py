"""Runs an Apache Thrift service, and its clients, over internal calls. Generated code stays as it is."""

from collections.abc import Awaitable, Callable
from io import BytesIO
from typing import Any

from thrift.protocol.TBinaryProtocol import TBinaryProtocolAcceleratedFactory
from thrift.transport.TTransport import (
    CReadableTransport,
    TMemoryBuffer,
    TTransportBase,
    TTransportException,
)

from tailtwin.model.ambient import block_on, current_context, run_blocking
from tailtwin.model.context import CallFailed, Context


def handler(processor: Any, protocols: Any = None) -> Callable[[Context, bytes], Awaitable[bytes]]:
    """A handler for a `Processor`. `protocols` is a protocol factory; by default, the binary one."""
    protocol_on = (protocols or TBinaryProtocolAcceleratedFactory()).getProtocol

    async def handle(ctx: Context, payload: bytes) -> bytes:
        reply = TMemoryBuffer()
        await run_blocking(ctx, processor.process, protocol_on(TMemoryBuffer(payload)), protocol_on(reply))
        return reply.getvalue()

    return handle


class Transport(TTransportBase, CReadableTransport):
    """In place of a socket: each message is a call of `function`. Calls that overlap may share one."""

    def __init__(self, function: str) -> None:
        self._function, self._request, self._reply = function, BytesIO(), BytesIO()

    def isOpen(self) -> bool:
        return True

    def write(self, part: bytes) -> None:
        self._request.write(part)

    def flush(self) -> None:
        request, self._request = self._request.getvalue(), BytesIO()
        try:
            self._reply = BytesIO(block_on(current_context().call(self._function, request)))
        except CallFailed as failure:
            kind = (
                TTransportException.TIMED_OUT
                if failure.outcome == "timed out"
                else TTransportException.UNKNOWN
            )
            raise TTransportException(kind, str(failure)) from None

    def read(self, size_bytes: int) -> bytes:
        return self._reply.read(size_bytes)

    @property
    def cstringio_buf(self) -> BytesIO:
        return self._reply

    def cstringio_refill(self, partial: bytes, size_bytes: int) -> None:
        raise EOFError
