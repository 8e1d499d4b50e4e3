"""A live node's cut policy, as a `keeper.Decider`."""

import ctypes
import threading
from functools import partial
from random import Random
from typing import Any

from tailtwin.logbook.host import Backlog
from tailtwin.logbook.pacing import Pace
from tailtwin.model.errors import PolicyError
from tailtwin.policies.choosing import is_built_in, new_policy


class Cutter:
    """After a fault, the default answers until the policy is replaced."""

    def __init__(self, chosen: Any) -> None:
        self._default = new_policy("cut", "adaptive")
        self.pace = Pace(self._default, self._on_fault)
        self.swap("cut", new_policy("cut", chosen))

    def policy_of(self, kind: str) -> Any:
        return self._policy

    def swap(self, kind: str, policy: Any) -> None:
        policy.random = Random()
        self._policy = self.pace.policy = policy if is_built_in(policy) else _Watched(policy)

    def _on_fault(self, error: PolicyError) -> None:
        self._policy.fault, self.pace.policy = error, self._default


class _Watched:
    """A user's policy, with what the keeper needs to break into one that loops."""

    def __init__(self, policy: Any) -> None:
        self.fault: PolicyError | None = None
        self.consultations, self.consulting_thread = 0, threading.get_ident()
        self.report_at, self.cut_at = partial(self._ask, policy.report_at), partial(self._ask, policy.cut_at)

    def interrupt(self, consultation: int) -> None:
        if self.consultations == consultation:
            self._raise_in_thread(ctypes.py_object(TimeoutError))

    def _ask(self, method: Any, backlog: Backlog, now_ns: int) -> float:
        self.consultations += 1
        try:
            return method(backlog, now_ns)
        finally:
            self.consultations += 1
            self._raise_in_thread(None)  # It may have returned before the exception could be raised.

    def _raise_in_thread(self, error: object) -> None:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.consulting_thread), error)
