"""The baseline S: W1 and W2 in plain SimPy, with a process per request and a Resource per queue.

Times are in microseconds. Each function returns the requests completed and their mean latency.
"""

import random
from collections.abc import Callable
from statistics import fmean

import simpy
from simpy.events import ProcessGenerator


def visit(env: simpy.Environment, station: simpy.Resource, mean_work: float) -> ProcessGenerator:
    with station.request() as turn:
        yield turn
        yield env.timeout(random.expovariate(1 / mean_work))


def simulate(
    env: simpy.Environment,
    request: Callable[[list[float]], ProcessGenerator],
    requests: int,
    per_second: float,
) -> tuple[int, float]:
    """Start requests as a Poisson stream and run until the last has recorded its latency."""
    latencies: list[float] = []

    def arrivals() -> ProcessGenerator:
        for _ in range(requests):
            yield env.timeout(random.expovariate(per_second / 1e6))
            env.process(request(latencies))

    random.seed(1)
    env.process(arrivals())
    env.run()
    return len(latencies), fmean(latencies)


def w1(requests: int) -> tuple[int, float]:
    """M/M/8 at 80% load."""
    env = simpy.Environment()
    servers = simpy.Resource(env, capacity=8)

    def request(latencies: list[float]) -> ProcessGenerator:
        arrived = env.now
        yield from visit(env, servers, 100)
        latencies.append(env.now - arrived)

    return simulate(env, request, requests, per_second=64_000)


def w2(requests: int) -> tuple[int, float]:
    """A four-server front, then eight one-server leaves in parallel."""
    env = simpy.Environment()
    front = simpy.Resource(env, capacity=4)
    leaves = [simpy.Resource(env) for _ in range(8)]

    def request(latencies: list[float]) -> ProcessGenerator:
        arrived = env.now
        yield from visit(env, front, 50)
        yield env.all_of([env.process(visit(env, leaf, 100)) for leaf in leaves])
        latencies.append(env.now - arrived)

    return simulate(env, request, requests, per_second=5_000)
