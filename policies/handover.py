"""A policy that is swapped in hears of the calls under way, so that none ends that it never saw begin."""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.policies.hooks import ON_ARRIVAL, ON_START, Hook, bit
from cython.cimports.tailtwin.policies.policy import Policy
from cython.cimports.tailtwin.policies.records import QUEUED, RUNNING, Pool
from cython.cimports.tailtwin.policies.table import CallTable


def catch_up(policy: Policy, calls: CallTable, mid_tier_of: Pool = cython.NULL) -> int:
    """In the order in which it all happened, and with the times at which it did.

    Given a node's pools, only the mid-tier's calls are told.
    """
    events = []
    for index in range(calls.capacity if policy.listening & (bit(ON_ARRIVAL) | bit(ON_START)) else 0):
        record = calls.records + index
        if mid_tier_of != cython.NULL and not mid_tier_of[record.pool].is_mid_tier:
            continue
        if record.state in (QUEUED, RUNNING):
            events.append((record.received_ns, record.id, cython.cast(cython.int, ON_ARRIVAL), index))
        if record.state == RUNNING:
            events.append((record.started_ns, record.id, cython.cast(cython.int, ON_START), index))
    for time_ns, _, number, call in sorted(events):
        hook = cython.cast(Hook, cython.cast(cython.int, number))
        if policy.listening & bit(hook):
            policy.tell(hook, calls.records + cython.cast(cython.int, call), time_ns)
    return 0
