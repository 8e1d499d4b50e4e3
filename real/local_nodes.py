"""Nodes that are the gateway's own child processes. One that is lost is started again."""

import asyncio
import math
import signal
import time
from collections import defaultdict
from contextlib import nullcontext
from itertools import accumulate
from typing import Any

from tailtwin.model.errors import EngineError, InputError, PolicyError
from tailtwin.model.units import SECOND
from tailtwin.real.blueprint import Blueprint
from tailtwin.real.channels import new_channel
from tailtwin.real.nodes import RemoteNode
from tailtwin.real.roster import DRAIN_CHECK_S, Member, Roster
from tailtwin.real.scaling import Fleets

RESTART_PAUSE_S = 1


class LocalNodes(Roster):
    def __init__(self, blueprint: Blueprint, gateway: Any) -> None:
        super().__init__(blueprint, gateway)
        self._children: set[RemoteNode] = set()
        self._is_out: dict[int, asyncio.Lock] = defaultdict(asyncio.Lock)  # held while a fault lasts
        if self.deployment.scaled_groups:
            self.fleets = Fleets(self, self._add, self._remove)

    async def start(self) -> None:
        groups = self.deployment.groups
        firsts = accumulate([group.runtime.most_nodes for group in groups], initial=0)
        slots = [
            first + at
            for first, group in zip(firsts, groups, strict=False)
            for at in range(group.runtime.nodes)
        ]
        for member in await asyncio.gather(*map(self._start, slots)):
            self.tasks.start(self._keep(member))
        # A lone node's calls have nowhere else to go. In a measured run, a host's stall shows as latency.
        if len(self.blueprint.cpus) > 1 and (self.blueprint.logs or self.deployment.node_changes):
            self.tasks.start(self.keep_watch())

    async def stop(self) -> None:
        await super().stop()
        for node in self._children:
            node.abandon()

    def inject_faults(self, start_ns: int) -> None:
        """The run began then, on the monotonic clock."""
        self.tasks.start(self._follow_faults(start_ns))

    async def _start(self, slot: int, gate: asyncio.Lock | None = None) -> Member:
        """It serves once `gate` is free. Each thread at either end gets a connection of its own."""
        threads = len(self.hub.threads)
        count = threads * math.ceil(self.deployment.group_of(slot).runtime.io_threads / threads)
        relays = bool(self.deployment.group_of(slot).mid_tier)  # Its leaves' answers come apart.
        ours, theirs = zip(*[new_channel("tcp") for _ in range(count + relays)], strict=True)
        self._children = {node for node in self._children if node.child.process.poll() is None}
        self._children.add(node := RemoteNode(self.blueprint, slot, theirs))
        try:
            await node.start()
            async with gate or nullcontext():
                await self.lineage.hand_over(node.ask)
        except BaseException:
            node.abandon()
            for end in ours:
                end.close()
            raise
        return self.admit(slot, node, ours)

    async def _keep(self, member: Member) -> None:
        """Where there is a scaler, it is for that to make up for a loss."""
        await member.lost.wait()
        while self.deployment.group_of(member.slot) not in self.deployment.scaled_groups:
            try:
                member = await self._start(member.slot, self._is_out[member.slot])
            except (OSError, EngineError, InputError, PolicyError) as error:
                self.log(f"an engine cannot be started again: {error}")
                await asyncio.sleep(RESTART_PAUSE_S)
                continue
            await member.lost.wait()

    async def _add(self, slot: int) -> Member:
        if leaving := self.members.get(slot):
            await leaving.lost.wait()
        return await self._start(slot)

    async def _remove(self, member: Member) -> None:
        while self.in_flight(member) or not await member.node.ask("is_idle"):
            await asyncio.sleep(DRAIN_CHECK_S)
        await self.take_readings()
        self.drop(member)

    async def _follow_faults(self, start_ns: int) -> None:
        for at_ns, slot, action in self.deployment.node_changes:
            await asyncio.sleep((start_ns + at_ns - time.monotonic_ns()) / SECOND)
            member = self.members.get(slot)
            if action == "return":
                self._is_out[slot].release()
            else:
                await self._is_out[slot].acquire()
            if member is None:
                continue
            if action in ("kill", "freeze"):
                self.ledger["reading"][member.node.identity] = await member.node.ask("reading")
                self.ledger["cpu_ns"][member.node.identity] = await member.node.ask("cpu_ns")
                member.node.child.process.send_signal(signal.SIGKILL if action == "kill" else signal.SIGSTOP)
            else:
                member.node.child.process.send_signal(signal.SIGCONT)
                self.set_serving(member, action == "return")
