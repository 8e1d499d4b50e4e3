"""What a policy written in Python sees of the executors' table."""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.policies.core_table import CoreTable
from cython.cimports.tailtwin.policies.records import NONE
from cython.cimports.tailtwin.policies.tasks import Executor, idle_at_ns, is_idle
from cython.cimports.tailtwin.policies.views import Call, View


class CoreView:
    """One executor of this node, as it is now."""

    record: Executor
    index: int

    def __init__(self, table: CoreTable, index: int, view: View) -> None:
        self.table, self.index, self.view = table, index, view
        self.record = self.table.cores + self.index

    @property
    def dispatches(self) -> bool:
        """Whether it is one of the dispatcher cores, which take the network as well."""
        return self.record.dispatches

    @property
    def busy(self) -> bool:
        return self.record.busy

    @property
    def idle(self) -> bool:
        """It is up, runs nothing and has nothing queued."""
        return is_idle(self.record)

    @property
    def queued(self) -> int:
        return self.record.queued

    @property
    def started_ns(self) -> int | None:
        """When it began the task that it is busy with."""
        return self.record.started_ns if self.record.busy else None

    @property
    def next_call(self) -> Call | None:
        """The call that stealing from this core would get. Continuations cannot be stolen."""
        task = cython.cast(cython.int, self.record.calls.first)
        return None if task == NONE else cython.cast(View, self.view).snapshot(self.table.calls + task)

    def idle_at_ns(self, now_ns: int) -> int:
        """When it should be through its queue, by the execution times learned so far."""
        return idle_at_ns(self.record, now_ns)

    def __repr__(self) -> str:
        return f"<core {self.index}: {'busy' if self.record.busy else 'free'}, {self.record.queued} queued>"
