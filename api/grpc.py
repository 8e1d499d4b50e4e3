"""Runs a gRPC servicer, and its client stubs, over internal calls. Generated code stays as it is.

Methods are unary. Both kinds of servicer work: blocking ones, and the `async def` ones of `grpc.aio`.
"""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

import grpc

from tailtwin.model.ambient import block_on, current_context, run_awaiting, run_blocking
from tailtwin.model.context import CallFailed, Context
from tailtwin.model.errors import InputError
from tailtwin.model.func_config import GRPC_PREFIX
from tailtwin.real.grpc_status import CODE_OF_OUTCOME, status_as_output, status_in

Convert = Callable[[Any], Any] | None


class RpcError(grpc.RpcError):
    """A status other than OK."""

    def code(self) -> grpc.StatusCode:
        return self.args[0]

    def details(self) -> str:
        return self.args[1]


class _Abort(Exception):
    pass


class ServicerContext:
    """A method's `context`. No metadata is carried. `ctx` is that of the handler."""

    def __init__(self, ctx: Context) -> None:
        self.ctx, self._code, self._details = ctx, grpc.StatusCode.OK, ""

    def abort(self, code: grpc.StatusCode, details: str = "") -> NoReturn:
        self._code, self._details = code, details
        raise _Abort

    def set_code(self, code: grpc.StatusCode) -> None:
        self._code = code

    def set_details(self, details: str) -> None:
        self._details = details

    def code(self) -> grpc.StatusCode:
        return self._code

    def details(self) -> str:
        return self._details

    def is_active(self) -> bool:
        return True

    def time_remaining(self) -> None:
        return None

    def invocation_metadata(self) -> tuple[()]:
        return ()


class _Methods(dict[str, Any]):
    """Stands for the server that generated code adds a servicer to."""

    def add_generic_rpc_handlers(self, handlers: Any) -> None:
        pass

    def add_registered_method_handlers(self, service: str, methods: dict[str, Any]) -> None:
        self.update({f"{GRPC_PREFIX}{service}/{name}": method for name, method in methods.items()})


def handler(
    servicer: Any, add_to_server: Callable[..., None]
) -> Callable[[Context, bytes], Awaitable[bytes]]:
    """A handler for a servicer, given the generated `add_<Service>Servicer_to_server`."""
    add_to_server(servicer, methods := _Methods())

    async def handle(ctx: Context, payload: bytes) -> bytes:
        method, context = methods.get(ctx.function), ServicerContext(ctx)
        if method is None or method.unary_unary is None:
            details = f"{ctx.function} is no unary method; a scenario names them in `methods`"
            return status_as_output(grpc.StatusCode.UNIMPLEMENTED, details)
        request = method.request_deserializer(payload)
        try:
            if inspect.iscoroutinefunction(method.unary_unary):
                response = await run_awaiting(ctx, method.unary_unary(request, context))
            else:
                response = await run_blocking(ctx, method.unary_unary, request, context)
        except Exception:
            if context.code() == grpc.StatusCode.OK:
                raise
        if context.code() != grpc.StatusCode.OK:
            return status_as_output(context.code(), context.details())
        return method.response_serializer(response)

    return handle


class Channel:
    """In place of `grpc.insecure_channel(...)`. A method's timeout is the one that the scenario gives it."""

    def unary_unary(
        self, method: str, request_serializer: Convert = None, response_deserializer: Convert = None, **_: Any
    ) -> Callable[..., Any]:
        function = GRPC_PREFIX + method.lstrip("/")

        async def call(ctx: Context, request: Any) -> Any:
            try:
                output = await ctx.call(function, (request_serializer or bytes)(request))
            except CallFailed as failure:
                raise RpcError(CODE_OF_OUTCOME[failure.outcome], str(failure)) from None
            except InputError as error:
                raise RpcError(grpc.StatusCode.UNIMPLEMENTED, str(error)) from None
            if status := status_in(output):
                raise RpcError(*status)
            return (response_deserializer or bytes)(output)

        return lambda request, *_, **__: self._finish(call(current_context(), request))

    def _streaming(self, method: str, *_: Any, **__: Any) -> Callable[..., NoReturn]:
        def refuse(*_: Any, **__: Any) -> NoReturn:
            raise RpcError(grpc.StatusCode.UNIMPLEMENTED, f"{method} streams, and a call does not")

        return refuse

    unary_stream = stream_unary = stream_stream = _streaming

    def _finish(self, call: Awaitable[Any]) -> Any:
        return block_on(call)

    def close(self) -> None:
        pass

    def __enter__(self) -> "Channel":
        return self

    def __exit__(self, *raised: object) -> None:
        pass


class AsyncChannel(Channel):
    """In place of `grpc.aio.insecure_channel(...)`."""

    def _finish(self, call: Awaitable[Any]) -> Any:
        return call

    async def __aenter__(self) -> "AsyncChannel":
        return self

    async def __aexit__(self, *raised: object) -> None:
        pass
