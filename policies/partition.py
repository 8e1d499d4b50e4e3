"""Execution-time-aware partitioning: what runs longer than `threshold` stays off the dispatcher cores."""

from __future__ import annotations

from collections.abc import Sequence

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.tailtwin.policies.placement import Placement
from cython.cimports.tailtwin.policies.records import CallRecord

from tailtwin.model.units import nanoseconds


@cython.cclass
class SoftPartition(Placement):
    """Short functions go to any core."""

    threshold_ns: int64_t

    def __init__(self, threshold: str | float = "50ms", fuse: str | Sequence[str] = "never") -> None:
        super().__init__(fuse)
        self.threshold_ns = nanoseconds(threshold)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _place(self, call: cython.pointer[CallRecord], now_ns: int64_t) -> cython.int:
        cores = self.table.core_count
        workers_from = self.table.dispatcher_count % cores  # With no worker cores, all must do.
        if self._length_ns(call) > self.threshold_ns:
            return self._earliest(workers_from, cores, now_ns)
        return self._earliest(0, self._cores_for_short(), now_ns)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _cores_for_short(self) -> cython.int:
        return self.table.core_count


@cython.cclass
class HardPartition(SoftPartition):
    """Short functions go to the dispatcher cores alone."""

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _cores_for_short(self) -> cython.int:
        return self.table.dispatcher_count
