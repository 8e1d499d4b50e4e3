"""W1 and W2 in PyPI's cimba, tuned to each by hand: event callbacks and ring buffers, no processes.

Every arrival and every end of service is an event, and every request has its own latency.
Times are in microseconds. Each function returns the requests completed and their mean latency.
cimba compiles a model class on its first run and keeps it for the life of the process.
"""

from __future__ import annotations

import cimba as cb

RING = 1024  # At these loads a backlog this long has a probability below 1e-90.
LEAVES = 8


class Server(cb.Model):
    """One server of a Station."""

    station: cb.Ref[Station]
    index: cb.Param[int]
    arrived: float = 0.0

    @cb.event
    def finish(self) -> None:
        station = self.station
        if len(station.leaves):
            slot = station.forked % RING
            station.fork_arrived[slot] = self.arrived
            station.fork_pending[slot] = LEAVES
            for index in range(LEAVES):
                leaf = station.leaves[index]
                if leaf.served == station.forked:
                    cb.schedule(leaf.finish, cb.random.exponential(leaf.mean_work))
            station.forked += 1
        else:
            station.completed += 1
            station.total_latency += cb.now() - self.arrived
        if station.head < station.tail:
            self.arrived = station.waiting[station.head % RING]
            station.head += 1
            cb.schedule(self.finish, cb.random.exponential(station.mean_work))
        else:
            station.idle[station.idle_count] = self.index
            station.idle_count += 1


class Leaf(cb.Model):
    """A one-server queue. All leaves get requests in the same order, so they share one ring."""

    station: cb.Ref[Station]
    mean_work: cb.Param[float]
    served: int = 0

    @cb.event
    def finish(self) -> None:
        station = self.station
        slot = self.served % RING
        station.fork_pending[slot] -= 1
        if station.fork_pending[slot] == 0:
            station.completed += 1
            station.total_latency += cb.now() - station.fork_arrived[slot]
        self.served += 1
        if self.served < station.forked:
            cb.schedule(self.finish, cb.random.exponential(self.mean_work))


class Station(cb.Model):
    """Poisson arrivals at a FIFO queue with several servers, then a fan-out to the leaves, if any."""

    requests: cb.Param[int]
    mean_gap: cb.Param[float]
    mean_work: cb.Param[float]
    servers: list[Server]
    leaves: list[Leaf]

    arrivals: int = 0
    idle: cb.Array[int]
    idle_count: int
    waiting: cb.Array[float] = cb.Array(RING)
    head: int = 0
    tail: int = 0
    fork_arrived: cb.Array[float] = cb.Array(RING)
    fork_pending: cb.Array[int] = cb.Array(RING)
    forked: int = 0
    completed: int = 0
    total_latency: float = 0.0

    count: cb.Output[int]
    mean_latency: cb.Output[float]

    @cb.on_start
    def start(self) -> None:
        cb.schedule(self.arrive, cb.random.exponential(self.mean_gap))

    @cb.event
    def arrive(self) -> None:
        if self.idle_count:
            self.idle_count -= 1
            server = self.servers[self.idle[self.idle_count]]
            server.arrived = cb.now()
            cb.schedule(server.finish, cb.random.exponential(self.mean_work))
        else:
            self.waiting[self.tail % RING] = cb.now()
            self.tail += 1
        self.arrivals += 1
        if self.arrivals < self.requests:
            cb.schedule(self.arrive, cb.random.exponential(self.mean_gap))

    @cb.on_end
    def report(self) -> None:
        self.count = self.completed
        self.mean_latency = self.total_latency / self.completed


def simulate(requests: int, per_second: float, servers: int, work: float, leaves: int) -> tuple[int, float]:
    station = Station()
    station.requests, station.mean_gap, station.mean_work = requests, 1e6 / per_second, work
    station.idle, station.idle_count = cb.Array(list(range(servers))), servers
    station.servers = [Server() for _ in range(servers)]
    station.leaves = [Leaf() for _ in range(leaves)]
    for index, server in enumerate(station.servers):
        server.station, server.index = station, index
    for leaf in station.leaves:
        leaf.station, leaf.mean_work = station, 100.0
    return outcome(station)


def outcome(station: cb.Model) -> tuple[int, float]:
    result = cb.Experiment(station, seed=1).run(workers=1, on_failure="raise")[station]
    return int(result.count[0, 0]), float(result.mean_latency[0, 0])


def w1(requests: int) -> tuple[int, float]:
    """M/M/8 at 80% load."""
    return simulate(requests, per_second=64_000, servers=8, work=100.0, leaves=0)


def w2(requests: int) -> tuple[int, float]:
    """A four-server front, then eight one-server leaves in parallel."""
    return simulate(requests, per_second=5_000, servers=4, work=50.0, leaves=LEAVES)
