"""Runs users' `async def` handlers on the simulated clock. Their own Python takes no simulated time."""

from __future__ import annotations

import inspect
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import simpy

from tailtwin.model.context import CallFailed
from tailtwin.model.distributions import times
from tailtwin.model.errors import InputError, inside, unknown
from tailtwin.model.sampler import Draws, subkey
from tailtwin.model.scenario import Scenario
from tailtwin.model.usercode import load_named, own_traceback
from tailtwin.policies.views import OUTCOMES
from tailtwin.sim.environment import Environment

# Salts that stay clear of those that the simulator derives from a call's key itself.
_FIRST_SALT = 64


class Handlers:
    """The handlers of one run, and the first error of each."""

    def __init__(self, scenario: Scenario, env: Environment) -> None:
        self.env = env
        self.functions = list(scenario.functions.items())
        self.index_of = {name: index for index, name in enumerate(scenario.functions)}
        self.errors: dict[str, str] = {}
        self._code = [_load(name, function.handler) for name, function in self.functions]

    def start(self, function: int, request: int, key: int, payload: bytes) -> Script:
        return Script(self, function, request, key, self._code[function], payload)


def _load(name: str, handler: Any) -> Any:
    with inside(f"functions.{name}.handler"):
        code = load_named(handler) if isinstance(handler, str) else handler
        if handler is not None:
            try:
                inspect.signature(code).bind("ctx", b"")
            except (TypeError, ValueError):
                raise InputError(f"{handler!r} must be a function that takes (ctx, payload)") from None
        return code


@lru_cache(maxsize=4096)
def _draws(time: str | float, scale: float) -> Draws:
    return Draws(times(time), scale)


@dataclass(slots=True, eq=False)
class Ask:
    """Something that a handler awaits."""

    kind: Literal["work", "wait", "call", "event", "gather"]
    key: int = 0
    amount_ns: int = 0
    function: int = 0
    payload: bytes = b""
    detach: bool = False
    gateway: bool = False
    event: Any = None
    branches: Any = None

    def __await__(self) -> Generator[Ask, Any, Any]:
        return (yield self)


@dataclass(slots=True, eq=False)
class _Strand:
    """A coroutine: the handler itself, or a branch of a `gather`."""

    coroutine: Coroutine[Any, Any, Any]
    key: int
    parent: _Strand | None = None
    draws: int = _FIRST_SALT
    value: Any = None  # to send it next or, once it has ended, its result
    error: Exception | None = None
    branches: list[_Strand] | None = None
    unfinished: int = 0


async def _awaiting(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


class Script:
    """One attempt at a call of a handler. It is also the handler's `ctx`: see `model.context.Context`."""

    def __init__(
        self,
        handlers: Handlers,
        function: int,
        request: int,
        key: int,
        code: Callable[..., Any],
        payload: bytes,
    ) -> None:
        self.env = handlers.env
        self.function, settings = handlers.functions[function]
        self.request = request
        self.finished = False
        self.cancelled = False  # It timed out, so each strand is stopped as it is next resumed.
        self.output: bytes | None = None  # stays None if the handler fails
        self._handlers = handlers
        self._scale = settings.scale
        self._ready = deque([_Strand(self._run(code, payload), key)])
        self._waiting: dict[Ask, _Strand] = {}

    @property
    def now_ns(self) -> int:
        return self.env.now

    def random(self) -> float:
        return (self._next_key() >> 11) / 2**53

    def work(self, time: str | float) -> Ask:
        return self._timed("work", time)

    def wait(self, time: str | float) -> Ask:
        return self._timed("wait", time)

    def call(
        self, function: str, payload: bytes = b"", *, detach: bool = False, gateway: bool = False
    ) -> Ask:
        if function not in self._handlers.index_of:
            raise unknown("function", function, self._handlers.index_of)
        callee = self._handlers.index_of[function]
        return Ask("call", self._next_key(), 0, callee, _as_bytes(payload, "a payload"), detach, gateway)

    def gather(self, *branches: Awaitable[Any]) -> Ask:
        return Ask("gather", self._next_key(), branches=branches)

    def until(self, event: simpy.Event) -> Ask:
        """Wait off the core for a SimPy event, and return its value. Only the simulator has this."""
        if event.env is not self.env:
            raise InputError(
                "the event belongs to another environment; give yours as Simulation(..., env=env), "
                "and the rate as a number"
            )
        return Ask("event", event=event)

    def next_ask(self) -> Ask | None:
        """Run until something is needed of the world; `None` if every strand waits, or all have ended."""
        while self._ready:
            strand = self._ready[0]
            ask = self._step(strand)
            if ask is None:
                self._end(self._ready.popleft())
            elif ask.kind == "work" or ask.detach:
                strand.value = b"" if ask.detach else None
                return ask
            elif ask.kind == "gather":
                self._fork(strand, ask)
            elif ask.kind == "event" and ask.event.processed:
                _take_outcome(strand, ask.event)
            else:
                self._waiting[ask] = self._ready.popleft()
                return ask
        return None

    def wake(self, ask: Ask) -> _Strand:
        strand = self._waiting.pop(ask)
        self._ready.append(strand)
        if ask.kind == "event":
            _take_outcome(strand, ask.event)
        return strand

    def answer(self, ask: Ask, outcome: int, output: bytes) -> None:
        strand = self.wake(ask)
        strand.value = output
        if OUTCOMES[outcome] != "completed":
            strand.error = CallFailed(self._handlers.functions[ask.function][0], str(OUTCOMES[outcome]))

    async def _run(self, code: Callable[..., Any], payload: bytes) -> bytes:
        output = code(self, payload)
        output = await output if inspect.isawaitable(output) else output
        return b"" if output is None else _as_bytes(output, "a handler's output")

    def _step(self, strand: _Strand) -> Ask | None:
        value, error, strand.value, strand.error = strand.value, strand.error, None, None
        if self.cancelled:
            with suppress(Exception):  # Its clean-up may await, or raise.
                strand.coroutine.close()
            return None
        try:
            ask = strand.coroutine.send(value) if error is None else strand.coroutine.throw(error)
        except StopIteration as stop:
            strand.value = stop.value
            return None
        except InputError as error:
            raise InputError(f"functions.{self.function}.handler: {error}") from None
        except Exception as error:
            strand.error = error
            return None
        if not isinstance(ask, Ask):
            raise InputError(
                f"functions.{self.function}.handler: in the simulator it may await only what ctx gives"
            )
        return ask

    def _fork(self, strand: _Strand, ask: Ask) -> None:
        strand.value = []
        if ask.branches:
            strand.branches = [
                _Strand(_awaiting(branch), subkey(ask.key, index), strand)
                for index, branch in enumerate(ask.branches)
            ]
            strand.unfinished = len(strand.branches)
            self._ready.popleft()
            self._ready.extend(strand.branches)

    def _end(self, strand: _Strand) -> None:
        parent = strand.parent
        if parent is None:
            self.finished, self.output = True, strand.value
            if (
                strand.error
                and not isinstance(strand.error, CallFailed)
                and self.function not in self._handlers.errors
            ):
                self._handlers.errors[self.function] = own_traceback(strand.error)
            return
        parent.unfinished -= 1
        if not parent.unfinished:
            branches, parent.branches = parent.branches or [], None
            parent.value = [branch.value for branch in branches]
            parent.error = next((branch.error for branch in branches if branch.error), None)
            self._ready.append(parent)

    def _timed(self, kind: Literal["work", "wait"], time: str | float) -> Ask:
        key = self._next_key()
        return Ask(kind, key, _draws(time, self._scale).at(key))

    def _next_key(self) -> int:
        strand = self._ready[0]
        strand.draws += 1
        return subkey(strand.key, strand.draws)


def _take_outcome(strand: _Strand, event: simpy.Event) -> None:
    strand.value, strand.error = (event.value, None) if event.ok else (None, event.value)


def _as_bytes(value: Any, what: str) -> bytes:
    if not isinstance(value, bytes | bytearray | memoryview):
        raise TypeError(f"{what} must be bytes, not {type(value).__name__}")
    return bytes(value)
