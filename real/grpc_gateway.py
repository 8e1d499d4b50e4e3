"""gRPC at the gateway: `/<service>/<method>` calls `grpc:<service>/<method>`, or else `grpc:<service>`."""

from typing import Any

import grpc

from tailtwin.model.deployment import Deployment
from tailtwin.model.errors import InputError
from tailtwin.model.func_config import GRPC_PREFIX
from tailtwin.real.gateway_client import GatewayClient, new_connection
from tailtwin.real.grpc_status import CODE_OF_OUTCOME, status_in
from tailtwin.real.hub import Peer
from tailtwin.real.links import MOST_PAYLOAD_BYTES
from tailtwin.real.wire import address_of

DRAIN_S = 24 * 3600  # Every call has a deadline of its own.


class GrpcGateway(grpc.GenericRpcHandler):
    """It is one client of the gateway, on the process's asyncio loop."""

    def __init__(self, gateway: Any, deployment: Deployment) -> None:
        self._socket, theirs = new_connection()
        self._peer, self._client = Peer(), GatewayClient(measured=True)
        with gateway.hub:
            self._peer.open(gateway, theirs)
            self.route_to(gateway, deployment)

    async def start(self, host: str, port: int) -> None:
        await self._client.open(self._socket)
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

        if function is None:
            return None

        async def call(request: bytes, context: Any) -> bytes:
            outcome, output = await self._client.call(function, request)
            if outcome != "completed":
                await context.abort(CODE_OF_OUTCOME[outcome], f"the call ended as {outcome!r}")
            if status := status_in(output):
                await context.abort(*status)
            return output

        return grpc.unary_unary_rpc_method_handler(call)
