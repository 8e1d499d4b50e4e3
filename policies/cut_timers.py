from functools import cached_property
from typing import Any

from tailtwin.model.units import SECOND, US, nanoseconds
from tailtwin.policies.cut import Cut
from tailtwin.policies.parameters import within


class CutTimers(Cut):
    """Boki's: reports and cuts go out on fixed ticks, which nothing lines up between nodes."""

    def __init__(self, interval: str | float = "300us") -> None:
        self._tick_ns = int(within("interval, in nanoseconds,", nanoseconds(interval), US, SECOND))

    @cached_property
    def _phase_ns(self) -> int:
        return self.random.randrange(self._tick_ns)

    def report_at(self, backlog: Any, now_ns: int) -> float:
        earliest_ns = max(now_ns, backlog.last_ns + 1)
        return earliest_ns + (self._phase_ns - earliest_ns) % self._tick_ns

    cut_at = report_at
