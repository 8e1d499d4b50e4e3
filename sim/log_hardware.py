"""The machines, disks and network that the shared log runs on in the simulator.

The faults that they can suffer: a process dies; the power fails, and what was not synced is cut short, zeroed
or garbled; a disk stalls or fills; the network splits, or delays, drops, repeats and reorders messages.
"""

import errno
from collections.abc import Callable
from functools import partial
from heapq import heapreplace
from random import Random
from typing import Any

from tailtwin.logbook.messages import Described, Fetched, Store
from tailtwin.model.distributions import times
from tailtwin.model.logbook import Costs
from tailtwin.model.platform import Platform
from tailtwin.model.sampler import Draws
from tailtwin.model.schema import convert
from tailtwin.model.units import nanoseconds
from tailtwin.sim.environment import Environment


class Site:
    """What the machines share: the clock, the prices, the network and one random stream."""

    def __init__(self, env: Environment, platform: Platform, given: dict[str, Any], seed: int) -> None:
        self.env = env
        self.costs = costs = convert(platform.log | given, Costs)
        self.random = Random(seed)
        self.machines: dict[str, Machine] = {}
        self.loss = 0.0  # the chance that a message is dropped, and also that it is repeated
        self.jitter_ns = 0
        self.network, self.sync = Draws(times(platform.network)), Draws(times(costs.sync))
        self.send_ns = nanoseconds(platform.tcp.send)
        self.receive_ns = nanoseconds(platform.tcp.receive) + nanoseconds(costs.message)
        self.local_ns = nanoseconds(platform.pipe.receive) + nanoseconds(costs.request)
        self.inner_ns = nanoseconds(costs.inner)
        self.record_ns, self.index_ns = nanoseconds(costs.record), nanoseconds(costs.index)
        self.copy_ns_per_byte = nanoseconds(platform.tcp.per_kb) / 1024
        self.wire_ns_per_byte = nanoseconds(platform.network_per_kb) / 1024
        self.write_ns_per_byte = nanoseconds(costs.write_per_kb) / 1024
        rousing_ns = sum(map(nanoseconds, (platform.wake_send, platform.context_switch, platform.epoll)))
        self.rousing_ns = rousing_ns  # the part of a wake-up that takes CPU time
        slow = [(nanoseconds(idle), rousing_ns + nanoseconds(wake)) for idle, wake in platform.wake_slow]
        self._wakes = [
            (nanoseconds(platform.halt_poll_max), rousing_ns + nanoseconds(platform.wake_fast)),
            *slow,
        ]

    def after(self, delay_ns: float, callback: Callable[[], object]) -> None:
        self.env.timeout(delay_ns).callbacks.append(lambda event: callback())  # type: ignore[arg-type]

    def draw(self, draws: Draws) -> int:
        return draws.at(self.random.getrandbits(64))

    def wake_ns(self, idle_ns: float) -> int:
        return next((wake_ns for limit_ns, wake_ns in self._wakes if idle_ns <= limit_ns), self._wakes[-1][1])


class Machine:
    """A `logbook.host.Host`. Its threads take messages in turn, and pay for each that they take or send."""

    def __init__(self, site: Site, name: str, threads: int) -> None:
        self.site, self.name = site, name
        self.receive: Callable[[str, Any], None] | None = None  # while a process runs
        self.life = 0
        self.cpu_ns = 0.0
        self.side = 0  # of a partition
        self.disk = SimulatedDisk(self)
        self._free_ns = [0.0] * threads  # a heap
        self._drained_ns = self._wire_free_ns = self._spent_ns = 0.0
        site.machines[name] = self

    @property
    def now_ns(self) -> int:
        return self.site.env.now

    def at(self, time_ns: float, callback: Callable[[], object]) -> None:
        self.site.after(max(0, time_ns - self.now_ns), partial(self._run, self.life, callback))

    def soon(self, callback: Callable[[], object]) -> None:
        self.at(self._drained_ns if self.site.costs.batching else 0, callback)

    def take(self, cost_ns: float, callback: Callable[[], object]) -> None:
        """Call back once a thread has been free, awake, and busy for `cost_ns`."""
        now_ns, start_ns = self.now_ns, self._free_ns[0]
        if start_ns < now_ns:
            start_ns = now_ns + self.site.wake_ns(now_ns - start_ns)
            self.cpu_ns += self.site.rousing_ns
        self.cpu_ns += cost_ns
        heapreplace(self._free_ns, start_ns + cost_ns)
        self._drained_ns = max(self._drained_ns, start_ns + cost_ns)  # This also keeps messages in order.
        self.at(self._drained_ns, callback)

    def send(self, to: str, message: Any) -> None:
        site = self.site
        target = site.machines[to]
        records_ns, size_bytes = _load_of(site, message)
        if target is self:
            self._spent_ns += site.inner_ns + records_ns
            self.at(self.now_ns + self._spent_ns, partial(self._deliver, self.name, message))
            return
        self._spent_ns += site.send_ns + site.copy_ns_per_byte * size_bytes
        self._wire_free_ns = (
            max(self._wire_free_ns, self.now_ns + self._spent_ns) + site.wire_ns_per_byte * size_bytes
        )
        cost_ns = site.receive_ns + records_ns + site.copy_ns_per_byte * size_bytes
        luck = site.random.random()
        for _ in range(0 if luck < site.loss else 2 if luck < 2 * site.loss else 1):
            delay_ns = (
                self._wire_free_ns
                - self.now_ns
                + site.draw(site.network)
                + site.random.random() * site.jitter_ns
            )
            site.after(delay_ns, partial(target._arrive, self, cost_ns, message))

    def stop(self) -> None:
        self.receive = None
        self.life += 1

    def _arrive(self, sender: "Machine", cost_ns: float, message: Any) -> None:
        if self.receive and sender.side == self.side:
            self.take(cost_ns, partial(self._deliver, sender.name, message))

    def _deliver(self, sender: str, message: Any) -> None:
        if self.receive:
            self.receive(sender, message)

    def _run(self, life: int, callback: Callable[[], object]) -> None:
        if life == self.life:
            self._spent_ns = 0
            callback()
            if self._spent_ns:
                self.cpu_ns += self._spent_ns
                heapreplace(self._free_ns, max(self._free_ns[0], self.now_ns) + self._spent_ns)
                self._spent_ns = 0


def _load_of(site: Site, message: Any) -> tuple[int, int]:
    """The time that its records take, and their bytes."""
    if type(message) is Store:
        return site.record_ns * len(message.entries), sum([len(entry.data) for entry in message.entries])
    if type(message) is Fetched and message.entry:
        return site.record_ns, len(message.entry.data)
    return (site.index_ns * len(message.entries) if type(message) is Described else 0), 0


class SimulatedDisk:
    """A `logbook.host.Disk`, in memory."""

    def __init__(self, machine: Machine) -> None:
        self.files: dict[int, bytearray] = {}
        self.is_full = False
        self.free_ns = 0.0  # Syncs wait for this.
        self._machine = machine
        self._durable_bytes: dict[int, int] = {}

    def segments(self) -> list[int]:
        return sorted(self.files)

    def name(self, segment: int) -> str:
        return f"{self._machine.name}/{segment}"

    def read(self, segment: int, offset: int = 0, size_bytes: int | None = None) -> bytes:
        return bytes(self.files[segment][offset : size_bytes and offset + size_bytes])

    def write(self, segment: int, offset: int, content: bytes) -> None:
        content = content[: len(content) // 2] if self.is_full else content
        self.files.setdefault(segment, bytearray())[offset : offset + len(content)] = content
        if self.is_full:
            raise OSError(errno.ENOSPC, "No space left on device")

    def sync(self, segment: int, done: Callable[[OSError | None], object]) -> None:
        site, size_bytes = self._machine.site, len(self.files[segment])
        write_ns = site.write_ns_per_byte * (size_bytes - self._durable_bytes.get(segment, 0))
        self.free_ns = max(self.free_ns, site.env.now) + site.draw(site.sync) + write_ns

        def finish() -> None:
            self._durable_bytes[segment] = size_bytes
            done(None)

        self._machine.at(self.free_ns, finish)

    def truncate(self, segment: int, size_bytes: int) -> None:
        del self.files[segment][size_bytes:]
        self._durable_bytes[segment] = size_bytes

    def remove(self, segment: int) -> None:
        del self.files[segment]
        self._durable_bytes.pop(segment, None)

    def lose_power(self) -> None:
        random = self._machine.site.random
        for segment, content in self.files.items():
            durable_bytes = self._durable_bytes.get(segment, 0)
            start, end = sorted(random.randint(durable_bytes, len(content)) for _ in range(2))
            content[start:end] = random.choice([bytes(end - start), random.randbytes(end - start)])
            del content[random.choice([durable_bytes, start, end, len(content)]) :]
            self._durable_bytes[segment] = len(content)
