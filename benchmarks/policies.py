"""Holds policies against `nightcore`'s near saturation, and finds what no policy can beat.

    python benchmarks/policies.py [SCENARIO ...]           in the simulator
    python benchmarks/policies.py [SCENARIO ...] --live    by `validate`, on this host's cores

Every run of a scenario has the same requests and runtime, and is timed from when each request was due.
"""

import argparse
import math
import os
from itertools import product
from statistics import geometric_mean

import tailtwin
from tailtwin.model.reading import deploy
from tailtwin.model.runtime import PRESET_POLICIES
from tailtwin.validation.bench import Bench
from tailtwin.validation.certifying import policies_of
from tailtwin.validation.headroom import run_at
from tailtwin.validation.studies.nightcore.measured import WORKLOADS

OURS = PRESET_POLICIES["tailtwin"]
NODE_WIDE = OURS | {"concurrency": "node-wide"}
LIMITS = [
    "unlimited",
    "nightcore-paper",
    "aimd",
    "gradient",
    *[{"use": "nightcore", "coefficient": coefficient} for coefficient in (0.5, 2)],
    *[{"use": "fixed", "limit": limit} for limit in (12, 20)],
    *[{"use": "node-wide", "per_core": calls} for calls in (2, 3, 4, 5, 6)],
]
ORDERINGS = ["fifo", "oldest-request", "critical-path", "shortest-first"]
SEARCH_REQUESTS = 10_000
COMMON_REQUESTS = 1000  # A rarer kind of request has no p99 to speak of.

# These change the machine, which no policy can do.
UNHINDERED = {"policies.concurrency": "unlimited", "runtime.gateway_cap": 0}
NO_IDLE_CORE = UNHINDERED | {"platform.idle_search": 0, "platform.cache_hot": "0s", "platform.pull_chance": 1}
# No call waits for a worker or a core, or shares one. A wake-up costs only a context switch.
ALONE = UNHINDERED | {
    "runtime.cores": 256,
    "runtime.workers": 64,
    "platform.hyperthreads": False,
    "platform.wake_slow": [],
    "platform.wake_send": "0s",
    "platform.wake_fast": "2us",
}


def their_policies(scenario: str) -> dict:
    """The paper's workloads name Nightcore's policies with their published parameters."""
    return policies_of(deploy(scenario)) if scenario in WORKLOADS else PRESET_POLICIES["nightcore"]


def timed_from_due(scenario: str) -> dict:
    return {"load.pacing.timed_from": "due"} if deploy(scenario).scenario.load.connections else {}


def closed_loop(scenario: str, settings: dict, crowd: int = 1) -> dict:
    deployment = deploy(scenario, settings)
    clients = crowd * (deployment.scenario.load.connections or 8 * deployment.runtime.cores)
    return settings | {"load": {"arrivals": "closed", "clients": clients, "mix": deployment.mix}}


def tails_us(scenario: str, settings: dict, rate_rps: float, requests: int) -> list[float]:
    """p99, p99.9, then the p99 of each common kind of request."""
    result = run_at(scenario, timed_from_due(scenario) | settings, rate_rps, requests)
    assert not result.requests.shed
    mix = deploy(scenario).mix
    common = [kind for kind in mix if mix[kind] / sum(mix.values()) * requests >= COMMON_REQUESTS]
    by_kind = [result.request_kinds[kind].latency_us.p99 for kind in common]
    tails = [result.latency_us.p99, result.latency_us.p999, *by_kind]
    return [math.inf] * len(tails) if result.requests.unfinished else tails


def best_pair(bench: Bench, scenario: str, rate_rps: float) -> dict:
    """Chosen on a seed of its own, so that its luck is not counted."""
    pairs = [OURS | {"concurrency": limit, "ordering": order} for limit, order in product(LIMITS, ORDERINGS)]
    runs = [(scenario, {"policies": pair, "seed": 0}, rate_rps, SEARCH_REQUESTS) for pair in pairs]
    return min(zip(bench.map(tails_us, runs), pairs, strict=True), key=lambda tried: tried[0][0])[1]


def in_simulator(bench: Bench, scenario: str, options: argparse.Namespace) -> None:
    theirs = {"policies": their_policies(scenario)}
    capacity_rps, ceiling_rps = (
        tailtwin.simulate(scenario, closed | {"duration": "5s"}).throughput_rps
        for closed in (closed_loop(scenario, theirs), closed_loop(scenario, NO_IDLE_CORE, crowd=8))
    )
    print(f"{scenario}: nightcore serves {capacity_rps:.0f}/s; no policy serves over {ceiling_rps:.0f}/s")

    def tails(settings: dict, rate_rps: float) -> list[float]:
        seeds = range(1, options.seeds + 1)
        runs = [(scenario, settings | {"seed": seed}, rate_rps, options.requests) for seed in seeds]
        return [geometric_mean(column) for column in zip(*bench.map(tails_us, runs), strict=True)]

    for share in options.shares:
        rate_rps = share * capacity_rps
        base, best = tails(theirs, rate_rps), best_pair(bench, scenario, rate_rps)
        print(
            f"  at {share:.0%}: p99 {base[0] / 1000:.1f} ms; the most load is {ceiling_rps / rate_rps:.2f}x"
        )
        for name, settings in {
            "the same, with other noise": theirs | {"platform.noise_seed": 1},
            "the default": {"policies": OURS},
            "node-wide": {"policies": NODE_WIDE},
            f"the best pair: {best['concurrency']}, {best['ordering']}": {"policies": best},
            "if no core idled beside a waiting thread": NO_IDLE_CORE,
            "if each request ran alone": ALONE,
        }.items():
            p99, p999, *kinds = (
                our / their for our, their in zip(tails(settings, rate_rps), base, strict=True)
            )
            print(f"    p99 {p99:.2f}x  p99.9 {p999:.2f}x  worst kind {max(kinds):.2f}x  {name}", flush=True)


def on_engine(scenario: str, platform: dict, options: argparse.Namespace) -> None:
    theirs = their_policies(scenario)
    here = {
        "platform": {"preset": "published"} | platform,
        "runtime.cores": len(os.sched_getaffinity(0)),
        "runtime.io_threads": 1,
        "runtime.gateway_threads": 1,
        "warmup": "1s",
        "duration": "1.5s",
    }
    capacity_rps = tailtwin.measure(
        scenario, closed_loop(scenario, here | {"policies": theirs})
    ).throughput_rps
    for share in options.shares:
        load = timed_from_due(scenario) | {"load.rate": round(share * capacity_rps)}
        validation = tailtwin.validate(scenario, {"policies": [theirs, OURS]}, here | load)
        print(f"{scenario} at {share:.0%} of {capacity_rps:.0f}/s", validation, sep="\n")
        for world in ("simulated", "measured"):
            base_us, our_us = (cell[world].latency_us.p99 for cell in validation.cells)
            print(f"  {world}: the default's p99 is {our_us / base_us:.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenarios", nargs="*", default=WORKLOADS)
    parser.add_argument(
        "--shares", type=float, nargs="+", default=[0.9, 0.95], help="of nightcore's capacity"
    )
    parser.add_argument("--requests", type=int, default=40_000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--live", action="store_true")
    parser.add_argument("--platform", help="with --live: a calibration to use again")
    options = parser.parse_args()
    if options.live:
        platform = {"file": options.platform} if options.platform else tailtwin.calibrate().platform
        for scenario in options.scenarios:
            on_engine(scenario, platform, options)
        return
    with Bench(options.jobs) as bench:
        for scenario in options.scenarios:
            in_simulator(bench, scenario, options)


if __name__ == "__main__":
    main()
