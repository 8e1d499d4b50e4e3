"""What every kind of policy has in common.

Each decision has three methods. `rank` is the one that users override. `_rank` is its compiled twin, which
built-in policies override and which `rank` calls by default, so a user's class can extend a built-in one.
`ask_rank` is for the dispatcher: it takes the GIL only if Python overrides `rank`, and checks the answer.
"""

from __future__ import annotations

import reprlib
from random import Random
from typing import Any

import cython
from cython.cimports.tailtwin.model.draws import NEVER, Stream
from cython.cimports.tailtwin.model.memory import Arena
from cython.cimports.tailtwin.policies.hooks import (
    CHOOSE,
    ON_ARRIVAL,
    ON_COMPLETE,
    ON_START,
    ON_TIMER,
    PICK,
    PLACE,
    Hook,
    bit,
)
from cython.cimports.tailtwin.policies.policy import PyThread_get_thread_ident, PyThreadState_SetAsyncExc
from cython.cimports.tailtwin.policies.records import CallRecord
from cython.cimports.tailtwin.policies.views import Call, View

from tailtwin.model.errors import PolicyError
from tailtwin.model.usercode import own_traceback

HOOKS = (
    *("on_arrival", "on_start", "on_complete", "on_timer"),
    *("rank", "shed", "limit", "pool_size", "pick"),
    *("place", "steal", "fuse", "listeners", "replicas"),
    "choose",
)


class Stuck(BaseException):
    def __str__(self) -> str:
        return "it took too long to answer, and was interrupted here"


class Policy:
    """A decider's own instance has `view`, a read-only view, and `random`, a seeded `random.Random`."""

    interval_ns = 0  # Set it to have `on_timer` called that often.
    view: View
    random: Random
    stream: Stream
    fault: PolicyError | None
    contained: bool
    consultations: int
    consulting_thread: int

    def __cinit__(self, *positional: Any, **named: Any) -> None:
        self.arguments = (positional, named)

    def __reduce__(self) -> tuple[Any, ...]:
        return _construct, (type(self), *self.arguments), getattr(self, "__dict__", None)

    @property
    def parameters(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """What the constructor was given: by position, and by name."""
        return self.arguments

    def on_arrival(self, call: Call, now_ns: int) -> None:
        """A call was received."""
        self._hear(ON_ARRIVAL, cython.cast(Call, call, typecheck=True).record, now_ns)

    def on_start(self, call: Call, now_ns: int) -> None:
        """A call was sent to a worker or, by the gateway, to a node."""
        self._hear(ON_START, cython.cast(Call, call, typecheck=True).record, now_ns)

    def on_complete(self, call: Call, now_ns: int) -> None:
        """A call ended; `call.outcome` says how."""
        self._hear(ON_COMPLETE, cython.cast(Call, call, typecheck=True).record, now_ns)

    def on_timer(self, now_ns: int) -> None:
        """Another `interval_ns` has passed."""

    def attach(self, view: View, key: int, now_ns: int) -> int:
        """Give the policy to the one engine or gateway that will ask it."""
        self.view = view
        self.arena = Arena()
        self.stream.key = key
        if self.random is None:
            self.random = Random(key)
        self.overrides = [_override_of(self, name) for name in HOOKS]
        self.overridden = self.listening = sum(
            [1 << hook for hook, method in enumerate(self.overrides) if method]
        )
        interval_ns = self.interval_ns
        if not isinstance(interval_ns, int | float) or not (interval_ns == 0 or 1 <= interval_ns < NEVER):
            raise PolicyError(
                f"{type(self).__name__}.interval_ns is {interval_ns!r}, not a count of nanoseconds"
            )
        if self.overridden & bit(ON_TIMER) and not interval_ns:
            raise PolicyError(f"{type(self).__name__} has on_timer, but no interval_ns to say how often")
        self.period_ns = round(interval_ns)
        self.timer_ns = now_ns + self.period_ns if self.overridden & bit(ON_TIMER) else NEVER
        return self._prepare()

    def tell(self, hook: Hook, call: CallRecord, now_ns: int) -> int:
        if self.overridden & bit(hook):
            with cython.gil:
                self.consult(hook, self.view.snapshot(call) if call else None, now_ns)
        elif call:
            self._hear(hook, call, now_ns)
        return 0

    def tick(self, now_ns: int) -> int:
        """Call `on_timer` if it is due, and return whether it was."""
        if now_ns < self.timer_ns:
            return False
        self.timer_ns = now_ns + self.period_ns
        self.tell(ON_TIMER, cython.NULL, now_ns)
        return True

    def consult(self, hook: Hook, subject: Any, now_ns: int) -> Any:
        """Call the user's method. If it raises and the fault is contained, the answer is `None`."""
        try:
            return self._call(hook, subject, now_ns)
        except BaseException as error:
            if not (self.contained or isinstance(error, (Exception, SystemExit))):
                raise
            name = type(self).__name__
            self._fail(PolicyError(f"the policy {name} raised in {HOOKS[hook]}():\n{own_traceback(error)}"))
            return None

    def interrupt(self, consultation: int) -> None:
        """From another thread: raise `Stuck` in the user's method, if it is still in that consultation."""
        if self.consultations == consultation:
            self.is_interrupted = True
            PyThreadState_SetAsyncExc(self.consulting_thread, cython.cast(cython.p_void, Stuck))

    def _call(self, hook: Hook, subject: Any, now_ns: int) -> Any:
        method = self.overrides[hook]
        self.consultations += 1
        self.consulting_thread = PyThread_get_thread_ident()
        try:
            if hook in (PICK, PLACE):
                return method(*subject, now_ns)
            return method(now_ns) if hook in (ON_TIMER, CHOOSE) else method(subject, now_ns)
        finally:
            self.consultations += 1
            if self.is_interrupted:  # It may have returned before the exception could be raised.
                PyThreadState_SetAsyncExc(self.consulting_thread, cython.NULL)

    def refuse(self, hook: Hook, answer: object, expected: str) -> int:
        method = f"{type(self).__name__}.{HOOKS[hook]}()"
        return self._fail(PolicyError(f"{method} returned {reprlib.repr(answer)}; it must return {expected}"))

    def _fail(self, error: PolicyError) -> int:
        """A serving engine must go on, so there the compiled defaults answer until the policy is replaced."""
        if not self.contained:
            raise error
        self.fault = self.fault or error
        self.faulty, self.overridden = True, 0
        return 0

    def _state_per_pool(self, size_bytes: int) -> object:
        return self.arena.take(len(self.view.pool_names) * size_bytes)

    def _prepare(self) -> int:
        """Set up what depends on `view`, and add to `listening` the hooks that `_hear` wants."""
        return 0

    def _hear(self, hook: Hook, call: CallRecord, now_ns: int) -> None:
        pass


def _construct(policy: type[Policy], positional: tuple[Any, ...], named: dict[str, Any]) -> Policy:
    return policy(*positional, **named)


def _override_of(policy: Policy, name: str) -> Any:
    method = getattr(policy, name, None)
    return None if not callable(method) or getattr(method, "__module__", "") in _INTERFACES else method


_INTERFACES = {
    f"tailtwin.policies.{module}"
    for module in ("policy", "balancer", "concurrency", "ordering", "placement", "scaler", "threading")
}
