"""Holds back a progress report, or a cut, until the time that the cut policy names."""

import reprlib
from collections.abc import Callable
from functools import partial

from tailtwin.logbook.host import Backlog, CutPolicy, Host
from tailtwin.model.errors import PolicyError
from tailtwin.model.units import SECOND
from tailtwin.model.usercode import own_traceback

MAX_DELAY_NS = SECOND


class Pace:
    """A node's cut policy, which may be replaced at any time. `on_fault` may raise, or replace it."""

    def __init__(self, policy: CutPolicy, on_fault: Callable[[PolicyError], object]) -> None:
        self.policy = policy
        self._on_fault = on_fault

    def due_ns(self, question: str, backlog: Backlog, now_ns: int) -> int:
        try:
            answer = getattr(self.policy, question)(backlog, now_ns)
        except Exception as error:
            fault = f"raised:\n{own_traceback(error)}"
        else:
            if isinstance(answer, int | float) and 0 <= answer <= now_ns + MAX_DELAY_NS:
                return round(answer)
            fault = f"returned {reprlib.repr(answer)}; it must return a time within a second of now_ns"
        self._on_fault(PolicyError(f"the cut policy's {question}() {fault}"))
        return now_ns


class Pacer:
    """Calls `act`, which returns how many records it covered, when the answer to `question` comes due."""

    def __init__(self, host: Host, pace: Pace, question: str, act: Callable[[], int]) -> None:
        self._host, self._pace, self._question, self._act = host, pace, question, act
        self._due_ns: int | None = None
        self._last_ns = self._last_records = 0

    def offer(self, records: int) -> None:
        """There is news. The policy is asked each time, and its earliest answer stands."""
        now_ns = self._host.now_ns
        backlog = Backlog(records, self._last_ns, self._last_records)
        due_ns = self._pace.due_ns(self._question, backlog, now_ns)
        if self._due_ns is None or due_ns < self._due_ns:
            self._due_ns = due_ns
            if due_ns <= now_ns:
                self._host.soon(partial(self._fire, due_ns))
            else:
                self._host.at(due_ns, partial(self._fire, due_ns))

    def _fire(self, due_ns: int) -> None:
        if due_ns == self._due_ns:
            self._due_ns, self._last_ns = None, self._host.now_ns
            self._last_records = self._act()
