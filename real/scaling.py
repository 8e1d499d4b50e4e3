"""Drives the groups' scalers on the live engine. A roster says how a node is started and stopped."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from tailtwin.model.deployment import NodeGroup
from tailtwin.model.errors import EngineError, InputError, PolicyError
from tailtwin.model.sampler import subkey
from tailtwin.model.units import SECOND
from tailtwin.policies.autoscaler import Autoscaler, Changes
from tailtwin.policies.choosing import new_policy
from tailtwin.real.roster import Member, Roster


class Fleets:
    def __init__(
        self,
        roster: Roster,
        add: Callable[[int], Awaitable[Any]],
        remove: Callable[[Member], Awaitable[None]],
    ) -> None:
        """`add` is given a free slot of the group, and returns once a new node serves in any."""
        self._roster, self._add, self._remove = roster, add, remove
        self._key = subkey(roster.deployment.scenario.seed, 1)
        self.autoscalers: list[Autoscaler] = []
        for group in roster.blueprint.deployment.scaled_groups:
            scaler = roster.gateway.contained(new_policy("scaler", group.policies["scaler"]))
            self.autoscalers.append(Autoscaler(roster.gateway.router, group, scaler, self._next_key()))

    def start(self) -> None:
        for autoscaler in self.autoscalers:
            self._roster.tasks.start(self._review(autoscaler))

    def policy_of(self, kind: str) -> Any:
        scalers = [autoscaler.scaler for autoscaler in self.autoscalers]
        return max(scalers, key=lambda scaler: (scaler.consultations % 2, bool(scaler.fault)))

    def swap(self, kind: str, policy: Any) -> None:
        for autoscaler in self.autoscalers:
            own = policy if autoscaler is self.autoscalers[0] else new_policy(kind, policy)
            autoscaler.swap(self._roster.gateway.contained(own), self._next_key(), self._now_ns())

    async def _review(self, autoscaler: Autoscaler) -> None:
        roster, slots, known = self._roster, list(autoscaler.nodes), dict[int, Member]()
        launching: set[int] = set()
        autoscaler.serving, is_first = [], True
        while roster.is_in_charge:
            cpu_ns = await self._cpu_ns(autoscaler.group)
            with roster.hub:
                serving = {
                    slot: member for slot, member in self._serving(autoscaler.group).items() if slot in cpu_ns
                }
                self._reconcile(autoscaler, known, serving, cpu_ns)
                # A node comes to whichever slot is free, so those of the launches may only stand for them.
                autoscaler.starting = sorted(launching - serving.keys())
                free = autoscaler.starting + [
                    slot for slot in slots if slot not in {*roster.members, *launching}
                ]
                autoscaler.nodes = [*serving, *free][: max(len(serving), autoscaler.group.runtime.most_nodes)]
                # At first there is no use of the cores to judge by.
                changes = (
                    Changes([], []) if is_first and serving else autoscaler.review(cpu_ns, self._now_ns())
                )
            known, is_first = serving, False
            launching.update(changes.start)
            for slot in changes.start:
                roster.tasks.start(self._carry_out(self._add(slot), launching, slot))
            for slot in serving.keys() & changes.stop:
                roster.set_serving(serving[slot], False)
                roster.tasks.start(self._carry_out(self._remove(serving[slot]), set(), slot))
            await asyncio.sleep(autoscaler.scaler.interval_ns / SECOND)

    def _reconcile(
        self,
        autoscaler: Autoscaler,
        known: dict[int, Member],
        serving: dict[int, Member],
        cpu_ns: dict[int, int],
    ) -> None:
        """Nodes also come and go by themselves."""
        autoscaler.serving = [slot for slot in autoscaler.serving if serving.get(slot) is known[slot]]
        for slot in serving.keys() - autoscaler.serving:
            autoscaler.starting = [slot]
            autoscaler.node_ready(slot, cpu_ns[slot], self._now_ns())

    def _serving(self, group: NodeGroup) -> dict[int, Member]:
        return {
            slot: member
            for slot, member in self._roster.members.items()
            if member.is_serving and not member.peers[0].closed
            if self._roster.deployment.group_of(slot).name == group.name
        }

    async def _cpu_ns(self, group: NodeGroup) -> dict[int, int]:
        used_ns = {}
        for slot, member in self._serving(group).items():
            with suppress(EngineError):
                used_ns[slot] = await member.node.ask("cpu_ns")
        return used_ns

    async def _carry_out(self, change: Awaitable[Any], launching: set[int], slot: int) -> None:
        try:
            await change
        except (OSError, EngineError, InputError, PolicyError) as error:
            self._roster.log(f"the scaler's change failed: {error}")
        finally:
            launching.discard(slot)

    def _now_ns(self) -> int:
        return time.monotonic_ns() - self._roster.hub.epoch_ns

    def _next_key(self) -> int:
        self._key = subkey(self._key, 0)
        return self._key
