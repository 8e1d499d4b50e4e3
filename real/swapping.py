"""Swaps a policy in every process that has one of its kind, and takes it out again if it fails."""

import asyncio
import pickle
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from tailtwin.model.certificate import PolicyStamp, application_digest
from tailtwin.model.deployment import Deployment
from tailtwin.model.errors import InputError
from tailtwin.model.goals import parse_goals
from tailtwin.model.result import Record
from tailtwin.model.units import SECOND, US
from tailtwin.policies.choosing import name_of_policy, scenario_as_written
from tailtwin.policies.stamping import stamp_of
from tailtwin.real.background import Tasks
from tailtwin.real.guard import AskTotals, Guard
from tailtwin.real.keeper import Change
from tailtwin.real.status import Cause, SwapRecord

KEPT_RECORDS = 10_000
FAULT_GLANCE_S = 0.05
GUARD_GLANCE_S = 0.25
GUARD_WINDOW_S = 10

AskKeepers = Callable[..., Awaitable[list[Any]]]


class Served(Record):
    """What a candidate is tried on, and what its certificate must be for."""

    scenario: dict[str, Any]
    mix: dict[str, float]
    application_digest: str
    preset: str


class Description(Record):
    served: Served
    policies: dict[str, Any]  # in use, as a scenario would have them


class Order(Record):
    policies: dict[str, Any]  # by kind, as a scenario would have them
    cause: Cause
    stamps: dict[str, PolicyStamp] = {}  # of those that the engine loads for itself, as they were tried
    guard: str | None = None
    watch_s: float = 0


class Swapper:
    def __init__(
        self, deployment: Deployment, epoch_ns: int, ask_keepers: AskKeepers, ask_totals: AskTotals
    ) -> None:
        written = scenario_as_written(deployment.scenario)
        self._served = Served(written, deployment.mix, application_digest(written), deployment.runtime.preset)
        self.history: deque[SwapRecord] = deque(maxlen=KEPT_RECORDS)
        self._epoch_ns, self._ask_keepers, self._ask_totals = epoch_ns, ask_keepers, ask_totals
        self._turn = asyncio.Lock()
        self._guard_of: dict[str, Guard] = {}  # by kind
        self._tasks = Tasks()
        self.stop = self._tasks.cancel
        self._watches_faults = False

    async def describe(self) -> Description:
        return Description(self._served, _merged(await self._ask_keepers("written")))

    async def swap_pickled(self, order: str) -> list[SwapRecord]:
        """Only the engine's owner can reach its control socket, and may have it run any code."""
        return await self.swap(pickle.loads(bytes.fromhex(order)))

    async def names(self) -> dict[str, str]:
        """Where groups of nodes differ, the first one's."""
        return _merged(await self._ask_keepers("names"))

    async def faults(self) -> dict[str, str]:
        return _merged(await self._ask_keepers("faults"))

    async def swap(self, order: Order) -> list[SwapRecord]:
        goals = parse_goals(order.guard) if order.guard else []
        async with self._turn:
            in_use = await self.names()
            for kind, chosen in order.policies.items():
                if kind not in in_use:
                    raise InputError(f"this runtime has no {kind} policy; it has {', '.join(in_use)}")
                if (stamp := order.stamps.get(kind)) and stamp_of(kind, chosen) != stamp:
                    raise InputError(f"{name_of_policy(chosen)} has changed since it was tried")
                await self._ask_keepers("prepare", kind, chosen, stamp and stamp.source)
            records = [await self._change("install", kind, order.cause) for kind in order.policies]
            if goals:
                guard = Guard(self._ask_totals, goals)
                await guard.start_afresh()
                self._guard_of |= dict.fromkeys(order.policies, guard)
                self._tasks.start(self._keep_guard(guard, order.watch_s))
        if not self._watches_faults:
            self._watches_faults = True
            self._tasks.start(self._watch_faults())
        return [record for record in records if record]

    async def _change(self, method: str, kind: str, cause: Cause, reason: str = "") -> SwapRecord | None:
        changes: list[Change] = list(filter(None, await self._ask_keepers(method, kind)))
        self._guard_of.pop(kind, None)
        if not changes:
            return None
        record = SwapRecord(
            uptime_s=(time.monotonic_ns() - self._epoch_ns) / SECOND,
            kind=kind,
            before=changes[0].before,
            after=changes[0].after,
            cause=cause,
            reason=reason,
            pause_us=max(change.pause_ns for change in changes) / US,
        )
        self.history.append(record)
        return record

    async def _watch_faults(self) -> None:
        """Until a faulty policy is taken out, the compiled defaults of its kind answer for it."""
        while True:
            await asyncio.sleep(FAULT_GLANCE_S)
            async with self._turn:
                for kind, fault in (await self.faults()).items():
                    await self._change("roll_back", kind, "fault", fault)

    async def _keep_guard(self, guard: Guard, watch_s: float) -> None:
        end_s, afresh_s = time.monotonic() + watch_s, time.monotonic() + GUARD_WINDOW_S
        while guard in self._guard_of.values() and time.monotonic() < end_s:
            await asyncio.sleep(GUARD_GLANCE_S)
            async with self._turn:
                if breach := await guard.breach():
                    for kind in [kind for kind, own in self._guard_of.items() if own is guard]:
                        await self._change("roll_back", kind, "guard", breach)
            if time.monotonic() > afresh_s and await guard.has_seen_enough():
                afresh_s = time.monotonic() + GUARD_WINDOW_S
                await guard.start_afresh()


def _merged(tables: list[dict[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for table in tables:
        merged |= table | merged
    return merged
