"""Faults for the simulated log, drawn from its seed."""

from collections.abc import Callable, Generator
from functools import partial

import msgspec
import simpy

from tailtwin.model.distributions import times
from tailtwin.model.sampler import Draws
from tailtwin.model.units import MS, nanoseconds
from tailtwin.sim.log_cluster import LogCluster, Process

Mend = Callable[[], object]


class Faults:
    """They overlap freely, so at times nothing can go on. `story` says what happened, and when."""

    def __init__(self, cluster: LogCluster) -> None:
        self.story: list[tuple[int, str]] = []
        self._cluster, self._site, self._random = cluster, cluster.site, cluster.site.random
        self._mends: dict[str, Mend] = {}
        self._is_over = False
        if interval_ns := nanoseconds(cluster.settings.faults.interval):
            self._site.env.process(self._strike(interval_ns))

    def end(self) -> None:
        """Mend everything, and break nothing more."""
        self._is_over = True
        for name in list(self._mends):
            self._mend(name)

    def black_out(self) -> Mend:
        """Every machine loses power at once."""
        running = [process for process in self._cluster.processes if process.node]
        for process in running:
            self._cluster.stop(process, power=True)
        return lambda: list(map(self._cluster.start, running))

    def _strike(self, interval_ns: int) -> Generator[simpy.Event, None, None]:
        cluster, random = self._cluster, self._random
        lengths = Draws(times(cluster.settings.faults.length))
        while True:
            yield self._site.env.timeout(random.expovariate(1 / interval_ns))
            if self._is_over:
                return
            process = random.choice(cluster.processes)
            name = process.machine.name
            faults: list[tuple[float, str, Callable[[], Mend | None]]] = [
                (2, f"{name} is killed", partial(self._crash, process, False)),
                (3, f"{name} loses power", partial(self._crash, process, True)),
                (1, f"{name}'s disk stalls", partial(self._stall, process)),
                (0.5, f"{name}'s disk is full", partial(self._fill, process)),
                (0.3, "every machine loses power", self.black_out),
            ]
            if not cluster.is_embedded:
                faults += [
                    (2, f"{name} loses the control plane", partial(self._cut_off, process)),
                    (2, "the network splits", self._split),
                    (2, "messages are late, lost and repeated", self._disturb),
                    (1, "the administrator changes the layout", self._rearrange),
                ]
            _, name, begin = random.choices(faults, [weight for weight, _, _ in faults])[0]
            if name not in self._mends:
                self.story.append((self._site.env.now, name))
                if mend := begin():
                    self._mends[name] = mend
                    self._site.after(self._site.draw(lengths), partial(self._mend, name))

    def _mend(self, name: str) -> None:
        if mend := self._mends.pop(name, None):
            self.story.append((self._site.env.now, f"over: {name}"))
            mend()

    def _crash(self, process: Process, power: bool) -> Mend | None:
        if process.node is None:
            return None
        self._cluster.stop(process, power=power)
        return partial(self._cluster.start, process)

    def _stall(self, process: Process) -> None:
        disk = process.machine.disk
        disk.free_ns = max(disk.free_ns, self._site.env.now) + self._random.uniform(0, 10 * MS)

    def _fill(self, process: Process) -> Mend:
        process.machine.disk.is_full = True
        return partial(setattr, process.machine.disk, "is_full", False)

    def _cut_off(self, process: Process) -> Mend:
        self._cluster.cut_off(process, True)
        return partial(self._cluster.cut_off, process, False)

    def _split(self) -> Mend:
        """The control plane is on one side, or can still reach both."""
        cluster = self._cluster
        apart = [process for process in cluster.processes if self._random.random() < 0.3]
        lost = apart if self._random.random() < 0.7 else []
        for process in apart:
            process.machine.side = 1
        mends = [self._cut_off(process) for process in lost]

        def mend() -> None:
            for process in apart:
                process.machine.side = 0
            for rejoin in mends:
                rejoin()

        return mend

    def _disturb(self) -> Mend:
        site = self._site
        site.loss, site.jitter_ns = self._random.uniform(0, 0.2), self._random.randrange(3 * MS)

        def mend() -> None:
            site.loss = site.jitter_ns = 0

        return mend

    def _rearrange(self) -> None:
        logs, indexes = self._random.randint(1, 3), self._random.choice([None, 1, 2])
        self._cluster.reconfigure(
            msgspec.structs.replace(self._cluster.layout, logs=logs, index_replicas=indexes)
        )
