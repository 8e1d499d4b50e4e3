"""The policies of one process: it swaps them, puts earlier ones back, and breaks into one that loops."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from tailtwin.model.errors import InputError, PolicyError
from tailtwin.policies import Policy
from tailtwin.policies.choosing import is_built_in, loaded, name_of_policy, new_policy, written

KEPT_POLICIES = 64  # of each kind, to go back to
GLANCE_S = 0.05
MOST_CPU_S = 0.1  # for one answer; a thread that merely lost its core is not in a loop
MOST_TIME_S = 2


class Decider(Protocol):
    def policy_of(self, kind: str) -> Policy: ...

    def swap(self, kind: str, policy: Policy) -> None:
        """Called under the lock. A fault of the policy must be contained."""


class Change(NamedTuple):
    before: str
    after: str
    pause_ns: int


class _Kept(NamedTuple):
    name: str
    written: Any  # with its parameters
    chosen: Any  # with its class loaded, since its file may be edited later


class Keeper:
    """It ignores the kinds that its process does not decide."""

    def __init__(
        self, lock: AbstractContextManager[Any], deciders: Mapping[str, Decider], chosen: Mapping[str, Any]
    ) -> None:
        self._lock, self._deciders = lock, deciders
        self._kept = {kind: deque([_keep(kind, chosen[kind])], KEPT_POLICIES) for kind in deciders}
        self._prepared: dict[str, tuple[_Kept, Policy]] = {}
        self._watchdog: threading.Thread | None = None
        self._has_stopped = threading.Event()
        for decider_kind, decider in deciders.items():
            self._watch_if_needed(decider.policy_of(decider_kind))

    def stop(self) -> None:
        """Once its deciders have no more to decide."""
        self._has_stopped.set()

    def names(self) -> dict[str, str]:
        return {kind: kept[-1].name for kind, kept in self._kept.items()}

    def written(self) -> dict[str, Any]:
        return {kind: kept[-1].written for kind, kept in self._kept.items()}

    def faults(self) -> dict[str, str]:
        policies = {kind: decider.policy_of(kind) for kind, decider in self._deciders.items()}
        return {kind: str(policy.fault) for kind, policy in policies.items() if policy.fault}

    async def prepare(self, kind: str, chosen: Any, source: str | None = None) -> None:
        """Do all that is slow or can fail. `source` is the text of its file, as it was tried."""
        if kind in self._deciders:
            kept = await asyncio.to_thread(_keep, kind, chosen, source)
            self._prepared[kind] = kept, await asyncio.to_thread(new_policy, kind, kept.chosen)

    def install(self, kind: str) -> Change | None:
        if kind not in self._deciders:
            return None
        kept, policy = self._prepared.pop(kind)
        change = Change(self._kept[kind][-1].name, kept.name, self._swap(kind, policy))
        self._kept[kind].append(kept)
        return change

    def roll_back(self, kind: str) -> Change | None:
        """To a fresh instance of the latest policy before that can still be made, if there is one."""
        kept = self._kept.get(kind, deque())
        while len(kept) > 1:
            try:
                policy = new_policy(kind, kept[-2].chosen)
            except (InputError, PolicyError):  # A file that it reads may have gone, for instance.
                del kept[-2]
                continue
            pause_ns = self._swap(kind, policy)
            return Change(kept.pop().name, kept[-1].name, pause_ns)
        return None

    def _swap(self, kind: str, policy: Policy) -> int:
        self._watch_if_needed(policy)
        decider = self._deciders[kind]
        old = decider.policy_of(kind)  # Freeing it may take a while, so it must outlive the pause.
        with self._lock:
            began_ns = time.monotonic_ns()
            decider.swap(kind, policy)
            pause_ns = time.monotonic_ns() - began_ns
        del old
        return pause_ns

    def _watch_if_needed(self, policy: Policy) -> None:
        if self._watchdog is None and not is_built_in(policy):
            self._watchdog = threading.Thread(target=self._watch, daemon=True)
            self._watchdog.start()

    def _watch(self) -> None:
        """On a thread of its own: a policy that loops holds the lock, for which any other may be waiting."""
        first_seen: dict[str, tuple[Policy, int, float, float]] = {}
        while not self._has_stopped.wait(GLANCE_S):
            for kind, decider in self._deciders.items():
                policy = decider.policy_of(kind)
                if (turn := policy.consultations) % 2:
                    cpu_s = time.clock_gettime(time.pthread_getcpuclockid(policy.consulting_thread))
                    if first_seen.get(kind, ())[:2] != (policy, turn):
                        first_seen[kind] = policy, turn, cpu_s, time.monotonic()
                    cpu_before_s, since_s = first_seen[kind][2:]
                    if cpu_s - cpu_before_s > MOST_CPU_S or time.monotonic() - since_s > MOST_TIME_S:
                        policy.interrupt(turn)


def _keep(kind: str, chosen: Any, source: str | None = None) -> _Kept:
    return _Kept(name_of_policy(chosen), written(chosen), loaded(kind, chosen, source))
