from typing import Any

from tailtwin.model.units import SECOND, nanoseconds
from tailtwin.policies.cut import Cut
from tailtwin.policies.parameters import within


class CutAdaptive(Cut):
    """At once under light load, and in batches under heavy load.

    Each record of the last turn, after its first, keeps the next turn `per_record` further from it, up to
    `max_gap`. So a lone append never waits, and a busy node sends a bounded number of messages a second.
    """

    def __init__(self, per_record: str | float = "2us", max_gap: str | float = "150us") -> None:
        self._per_record_ns = nanoseconds(per_record)
        self._max_gap_ns = within("max_gap, in nanoseconds,", nanoseconds(max_gap), 0, SECOND)

    def report_at(self, backlog: Any, now_ns: int) -> float:
        gap_ns = min(self._max_gap_ns, self._per_record_ns * (backlog.last_records - 1))
        return max(now_ns, backlog.last_ns + gap_ns)

    cut_at = report_at
