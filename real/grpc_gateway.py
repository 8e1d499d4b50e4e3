"""gRPC at the gateway: `/<service>/<method>` calls `grpc:<service>/<method>`, or else `grpc:<service>`."""

import asyncio
import socket
import struct
from itertools import count
from typing import Any

import grpc

from tailtwin.model.deployment import Deployment
from tailtwin.model.errors import InputError
from tailtwin.model.func_config import GRPC_PREFIX
from tailtwin.policies.views import OUTCOMES
from tailtwin.real.background import Tasks
from tailtwin.real.channels import End
from tailtwin.real.grpc_status import CODE_OF_OUTCOME, status_in
from tailtwin.real.hub import Peer
from tailtwin.real.links import MOST_PAYLOAD_BYTES
from tailtwin.real.wire import address_of

DRAIN_S = 24 * 3600  # Every call has a deadline of its own.

# A header as `messages.pxd` has it: kind, outcome, flags, size, tag, function and request.
_HEADER = struct.Struct("=BBHIQi12xq24x")
_CALL, _MEASURED, _UNNUMBERED = 1, 1, -1


class GrpcGateway(grpc.GenericRpcHandler):
    """It is one client of the gateway, on the process's asyncio loop."""

    def __init__(self, gateway: Any, deployment: Deployment) -> None:
        self._socket, theirs = socket.socketpair()
        theirs.setblocking(False)
        self._peer, self._tags, self._tasks = Peer(), count(), Tasks()
        self._waiting: dict[int, asyncio.Future[tuple[int, bytes]]] = {}
        with gateway.hub:
            self._peer.open(gateway, End("tcp", (theirs.detach(),)))
            self.route_to(gateway, deployment)

    async def start(self, host: str, port: int) -> None:
        reader, self._writer = await asyncio.open_connection(sock=self._socket)
        self._tasks.start(self._take_answers(reader))
        options = [("grpc.max_receive_message_length", MOST_PAYLOAD_BYTES), ("grpc.so_reuseport", 0)]
        self._server = grpc.aio.server(handlers=[self], options=options)
        try:
            port = self._server.add_insecure_port(address_of(host, port))
        except RuntimeError:
            raise InputError(f"cannot listen for gRPC on port {port} of {host}") from None
        await self._server.start()
        self.address = address_of(host, port)

    def route_to(self, gateway: Any, deployment: Deployment) -> None:
        """Under the lock."""
        self._peer.move_to(gateway)
        self._index_of = {name: index for index, name in enumerate(deployment.service_of)}

    async def drain(self) -> None:
        await self._server.stop(DRAIN_S)

    def service(self, details: Any) -> Any:
        name = GRPC_PREFIX + details.method.lstrip("/")
        function = self._index_of.get(name, self._index_of.get(name.rpartition("/")[0]))

        async def call(request: bytes, context: Any) -> bytes:
            tag = next(self._tags)
            answer = self._waiting[tag] = asyncio.get_running_loop().create_future()
            self._writer.write(
                _HEADER.pack(_CALL, 0, _MEASURED, len(request), tag, function, _UNNUMBERED) + request
            )
            outcome, output = await answer
            if outcome:
                await context.abort(
                    CODE_OF_OUTCOME[str(OUTCOMES[outcome])], f"the call ended as {OUTCOMES[outcome]!r}"
                )
            if status := status_in(output):
                await context.abort(*status)
            return output

        return None if function is None else grpc.unary_unary_rpc_method_handler(call)

    async def _take_answers(self, reader: asyncio.StreamReader) -> None:
        while True:
            _, outcome, _, size_bytes, tag, _, _ = _HEADER.unpack(await reader.readexactly(_HEADER.size))
            output, answer = await reader.readexactly(size_bytes), self._waiting.pop(tag)
            if not answer.cancelled():
                answer.set_result((outcome, output))
