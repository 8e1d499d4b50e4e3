"""Lets code that knows nothing of `ctx`, such as an RPC library's stubs, make calls from within a handler.

Blocking code runs on a stack of its own, which is set aside while a call is under way.
"""

from collections.abc import Awaitable, Callable, Generator
from contextvars import ContextVar
from types import coroutine
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

from tailtwin.model.context import Context

T = TypeVar("T")

_context: ContextVar[Context] = ContextVar("ctx")


class _Blocking(greenlet):
    """It hands its parent what to await."""


def current_context() -> Context:
    try:
        return _context.get()
    except LookupError:
        raise RuntimeError(
            "only the thread of a wrapped service's method can make an internal call"
        ) from None


def block_on(awaitable: Awaitable[T]) -> T:
    """From within `run_blocking`."""
    stack = getcurrent()
    if not (isinstance(stack, _Blocking) and stack.parent is not None):
        raise RuntimeError("a blocking stub cannot be used from an `async def` method")
    return stack.parent.switch(awaitable)


async def run_blocking(ctx: Context, function: Callable[..., T], *arguments: Any) -> T:
    def run() -> T:
        _context.set(ctx)  # Each greenlet has its own variables.
        return function(*arguments)

    stack = _Blocking(run)
    asked = stack.switch()
    while not stack.dead:
        try:
            answer = await asked
        except BaseException as error:
            asked = stack.throw(error)
        else:
            asked = stack.switch(answer)
    return asked


@coroutine
def run_awaiting(ctx: Context, awaitable: Awaitable[T]) -> Generator[Any, Any, T]:
    """The variable is set for each step, since simulated handlers share one set of them."""
    steps: Any = awaitable.__await__()
    resume, value = steps.send, None
    while True:
        token = _context.set(ctx)
        try:
            asked = resume(value)
        except StopIteration as stop:
            return stop.value
        finally:
            _context.reset(token)
        try:
            resume, value = steps.send, (yield asked)
        except BaseException as error:
            resume, value = steps.throw, error
