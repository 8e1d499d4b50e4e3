"""Exact results of queueing theory, to hold the simulator against. Times are in any one unit."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import brentq
from scipy.stats import poisson


def erlang_c(servers: int, offered: float) -> float:
    """The chance that an arrival at an M/M/c queue waits. `offered` is the rate times the mean service."""
    blocking = poisson.pmf(servers, offered) / poisson.cdf(servers, offered)
    return float(blocking / (1 - offered / servers * (1 - blocking)))


def mmc_mean(rate: float, service: float, servers: int) -> float:
    """The mean time in an M/M/c queue, service included."""
    return service + erlang_c(servers, rate * service) / (servers / service - rate)


def mmc_percentile(rate: float, service: float, servers: int, probability: float) -> float:
    """Of the time in a first-come, first-served M/M/c queue."""
    waits, serving, draining = erlang_c(servers, rate * service), 1 / service, servers / service - rate

    def tail(time: float) -> float:
        served = math.exp(-serving * time)
        if math.isclose(serving, draining):
            return served * (1 + waits * serving * time)
        return served + waits * serving * (served - math.exp(-draining * time)) / (draining - serving)

    return float(brentq(lambda time: tail(time) - (1 - probability), 0, 100 * (service + 1 / draining)))


def mg1_mean(rate: float, service: float, squared_variation: float) -> float:
    """Pollaczek-Khinchine. `squared_variation` is the service time's variance over its mean squared."""
    load = rate * service
    return service + load * service * (1 + squared_variation) / (2 * (1 - load))


def processor_sharing_mean(rate: float, service: float, servers: int = 1) -> float:
    """Whatever the distribution of the service time, the mean is that of M/M/c."""
    return mmc_mean(rate, service, servers)


def jackson_mean(
    rates: Sequence[float],
    routing: Sequence[Sequence[float]],
    services: Sequence[float],
    servers: Sequence[int],
) -> float:
    """The mean time in an open network of M/M/c stations; `routing[i][j]` is the chance of i, then j."""
    flows = np.linalg.solve(np.eye(len(rates)) - np.transpose(routing), rates)
    stations = zip(flows, services, servers, strict=True)
    return float(sum(flow * mmc_mean(flow, service, count) for flow, service, count in stations) / sum(rates))
