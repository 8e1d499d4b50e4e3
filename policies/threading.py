"""Which threads serve a node's mid-tier: in-line or dispatched, polling or blocking, and how many."""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.policies.hooks import CHOOSE, bit
from cython.cimports.tailtwin.policies.policy import Policy
from cython.cimports.tailtwin.policies.pools import Pools
from cython.cimports.tailtwin.policies.staffing import Staffing, fill_staffing, name_of

from tailtwin.model.errors import InputError
from tailtwin.policies.thread_models import USUAL, threads_named


class Threading(Policy):
    """It hears only of the mid-tier's calls. By default it keeps to SDB, which bears the most load."""

    pools: Pools
    chosen: Staffing
    answered: Staffing
    last_answer: str | None

    def __cinit__(self) -> None:
        fill_staffing(self.chosen, USUAL["SDB"])

    def choose(self, now_ns: int) -> str:
        """Asked as a call arrives or ends, and after `on_timer`: a model, such as "SIP" or "SDB1-50"."""
        return name_of(self._choose(now_ns))

    def ask_threads(self, now_ns: int) -> Staffing:
        if self.overridden & bit(CHOOSE):
            with cython.gil:
                answer = self.consult(CHOOSE, None, now_ns)
                if answer is self.last_answer and answer is not None:
                    return self.answered
                try:
                    fill_staffing(self.answered, threads_named(answer if isinstance(answer, str) else ""))
                    self.last_answer = answer
                    return self.answered
                except InputError:
                    pass
                self.refuse(CHOOSE, answer, 'a threading model, such as "SIP" or "SDB1-50"')
        return self._choose(now_ns)

    def _calls_in_hand(self) -> int:
        """The mid-tier's, running or queued."""
        count = cython.cast(cython.int, 0)
        for index in range(self.pools.count):
            pool = self.pools.records + index
            count += pool.running + pool.queued if pool.is_mid_tier else 0
        return count

    def _choose(self, now_ns: int) -> Staffing:
        return self.chosen
