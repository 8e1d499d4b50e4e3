"""W1 and W2 in PyPI's cimba, as its manual writes a model: a process for each server, a Store for each queue.

Times are in microseconds. Each function returns the requests completed and their mean latency.
"""

from __future__ import annotations

import cimba as cb
from peer_cimba_events import LEAVES, RING, outcome


class Server(cb.Model):
    station: cb.Ref[Station]

    @cb.process
    def serve(self) -> None:
        station = self.station
        while True:
            slot = station.queue.get()
            cb.hold(cb.random.exponential(station.mean_work))
            station.pending[slot] = len(station.leaves)
            for index in range(len(station.leaves)):
                station.leaves[index].queue.put(slot)
            if not len(station.leaves):
                station.answer(slot)


class Leaf(cb.Model):
    station: cb.Ref[Station]
    queue: cb.Store[int]

    @cb.process
    def serve(self) -> None:
        station = self.station
        while True:
            slot = self.queue.get()
            cb.hold(cb.random.exponential(100.0))
            station.pending[slot] -= 1
            if not station.pending[slot]:
                station.answer(slot)


class Station(cb.Model):
    requests: cb.Param[int]
    mean_gap: cb.Param[float]
    mean_work: cb.Param[float]
    servers: list[Server]
    leaves: list[Leaf]
    queue: cb.Store[int]
    arrived: cb.Array[float] = cb.Array(RING)
    pending: cb.Array[int] = cb.Array(RING)
    count: cb.Output[int]
    mean_latency: cb.Output[float]

    @cb.process
    def arrive(self) -> None:
        self.count, self.mean_latency = 0, 0.0
        for number in range(self.requests):
            cb.hold(cb.random.exponential(self.mean_gap))
            self.arrived[number % RING] = cb.now()
            self.queue.put(number % RING)

    @cb.function
    def answer(self, slot: int) -> None:
        self.count += 1
        self.mean_latency += (cb.now() - self.arrived[slot]) / self.requests


def simulate(requests: int, per_second: float, servers: int, work: float, leaves: int) -> tuple[int, float]:
    station = Station()
    station.requests, station.mean_gap, station.mean_work = requests, 1e6 / per_second, work
    station.servers, station.leaves = [Server() for _ in range(servers)], [Leaf() for _ in range(leaves)]
    for part in [*station.servers, *station.leaves]:
        part.station = station
    return outcome(station)


def w1(requests: int) -> tuple[int, float]:
    return simulate(requests, per_second=64_000, servers=8, work=100.0, leaves=0)


def w2(requests: int) -> tuple[int, float]:
    return simulate(requests, per_second=5_000, servers=4, work=50.0, leaves=LEAVES)
