# cython: boundscheck=True, wraparound=True
"""Gives handlers a `ctx` that has the log, and passes a LogBook and a position along with their calls.

What a callee inherits goes in an envelope before its payload, and comes back before its output. An envelope
begins with a mark that is drawn for the run and never leaves it, so no client's payload is taken for one.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import cython
import msgspec

from tailtwin.logbook.arguments import as_data
from tailtwin.logbook.errors import Aborted
from tailtwin.logbook.invocation import Invocation
from tailtwin.logbook.port import Port
from tailtwin.logbook.steps import drawn_bytes, follow_steps
from tailtwin.logbook.workflow import Forgotten, Heritage
from tailtwin.model.context import CallFailed
from tailtwin.model.deployment import Deployment
from tailtwin.model.handlers import Handlers

MARK_BYTES = 16
_HEAD_BYTES = MARK_BYTES + 4

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(tuple[Heritage, str]).decode


def enveloped(mark: bytes, heritage: Heritage, identity: str, payload: bytes) -> bytes:
    letter = _encode((heritage, identity))
    return b"".join((mark, len(letter).to_bytes(4), letter, payload))


def _opened(envelope: bytes) -> tuple[Heritage, str, bytes]:
    end = _HEAD_BYTES + int.from_bytes(envelope[MARK_BYTES:_HEAD_BYTES])
    return *_decode(envelope[_HEAD_BYTES:end]), envelope[end:]


class Binding:
    """`port_for` is given the plain `ctx` of each invocation. `run_id` differs from one run to the next."""

    def __init__(
        self, deployment: Deployment, mark: bytes, run_id: str, port_for: Callable[[Any], Port]
    ) -> None:
        self.functions, self.mark, self.heirs = deployment.scenario.functions, mark, deployment.log_users
        self._run_id, self._port_for = run_id, port_for

    def bind(self, handlers: Handlers) -> None:
        for index, name in enumerate(handlers.names):
            if name in self.heirs:
                handler = handlers.code[index] or partial(follow_steps, self.functions[name].steps or [])
                handlers.code[index] = partial(self.run, name, handler)

    async def run(self, name: str, handler: Callable[[Any, bytes], Any], script: Any, payload: bytes) -> Any:
        port, function = self._port_for(script), self.functions[name]
        if not payload.startswith(self.mark):
            heritage = Heritage(port.settings.book_of(script.request))
            identity = f"{self._run_id}/{script.request}/{name}" if function.retries else ""
            ctx = LogContext(self, script, port, name, payload, heritage, identity)
            return await ctx.run(handler, ctx)
        heritage, identity, payload = _opened(payload)
        ctx = LogContext(self, script, port, name, payload, heritage, identity)
        try:
            output = await ctx.run(handler, ctx)
        except Aborted:
            if not heritage.workflow:
                raise
            output = None  # This is no failure, and the caller reads it in the log.
        except Forgotten:
            if not heritage.workflow:
                raise
            raise CallFailed(
                name, "failed"
            ) from None  # A stray copy is turned away; its handler is not at fault.
        output = b"" if output is None else as_data(output, "a handler's output")
        return enveloped(self.mark, ctx.bequest(), "", output or drawn_bytes(script, function.output_size))


@cython.cclass
class LogContext(Invocation):
    """The rest of `model.context.Context` is the world's own `script`."""

    def __init__(
        self,
        binding: Binding,
        script: Any,
        port: Port,
        name: str,
        payload: bytes,
        heritage: Heritage,
        identity: str,
    ) -> None:
        self._binding, self._script, self.random = binding, script, script.random
        Invocation.__init__(self, port, name, payload, heritage, identity)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._script, name)

    def call(
        self, function: str, payload: bytes = b"", *, detach: bool = False, gateway: bool = False
    ) -> Awaitable[bytes]:
        return self.call_with(function, payload, self.bequest(), detach, gateway)

    def call_with(
        self, function: str, payload: bytes, heritage: Heritage, detach: bool = False, gateway: bool = False
    ) -> Awaitable[bytes]:
        binding, script = self._binding, self._script
        if function not in binding.heirs:
            return script.call(function, payload, detach=detach, gateway=gateway)
        callee = binding.functions[function]
        payload = as_data(payload, "a payload") or drawn_bytes(script, callee.input_size)
        envelope = enveloped(binding.mark, heritage, self.port.unique() if callee.retries else "", payload)
        asked = script.call(function, envelope, detach=detach, gateway=gateway)
        return asked if detach else self._answered(asked)

    async def _answered(self, asked: Awaitable[bytes]) -> bytes:
        bequest, _, output = _opened(await asked)
        self.learn(bequest)
        return output
