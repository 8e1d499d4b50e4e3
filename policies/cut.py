"""The interface for deciding when the shared log orders its records."""

from typing import Any

from tailtwin.policies.policy import Policy


class Cut(Policy):
    """Each storage node and sequencer has its own instance, with `random` but no `view`.

    A method is asked whenever there is news, and returns a time at most a second ahead; the earliest answer
    stands. `backlog` has `records`, which wait, and the `last_ns` and `last_records` of the previous turn.
    """

    def report_at(self, backlog: Any, now_ns: int) -> float:
        """When a storage node tells the primary sequencer what it has on disk."""
        return now_ns

    def cut_at(self, backlog: Any, now_ns: int) -> float:
        """When the primary orders what is replicated. It is not asked while its last cut is under way.

        An embedded log asks only this.
        """
        return now_ns
