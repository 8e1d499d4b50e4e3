"""Holds policies against `nightcore` near saturation, and finds what no policy can beat.

    python benchmarks/policies.py [SCENARIO ...]

Every run of a scenario has the same requests and runtime, and is timed from when each request was due.
"""

import argparse
from statistics import geometric_mean

from tailtwin import simulate
from tailtwin.model.reading import deploy
from tailtwin.model.runtime import PRESET_POLICIES
from tailtwin.validation.bench import Bench
from tailtwin.validation.headroom import run_at
from tailtwin.validation.studies.nightcore.measured import WORKLOADS

CANDIDATES = {
    "the default": PRESET_POLICIES["tailtwin"],
    "node-wide, oldest-request": {"concurrency": "node-wide", "ordering": "oldest-request"},
    "node-wide, critical-path": {"concurrency": "node-wide", "ordering": "critical-path"},
}
UNHINDERED = {"policies.concurrency": "unlimited", "runtime.gateway_cap": 0}
# No core idles while a thread waits for one.
ALWAYS_BUSY = UNHINDERED | {"platform.idle_search": 0, "platform.cache_hot": "0s", "platform.pull_chance": 1}
# No call ever waits for a worker or a core, shares one, or finds it asleep.
ALONE = UNHINDERED | {
    "runtime.cores": 256,
    "runtime.workers": 64,
    "platform.hyperthreads": False,
    "platform.wake_slow": [],
}


def tails_us(scenario: str, settings: dict, rate_rps: float, requests: int) -> list[float]:
    """p99, p99.9, then the p99 of each kind of request that has a thousand."""
    result = run_at(scenario, settings, rate_rps, requests)
    assert not result.requests.shed
    mix = deploy(scenario).mix
    common = [kind for kind, weight in mix.items() if weight / sum(mix.values()) * requests >= 1000]
    by_kind = [result.request_kinds[kind].latency_us.p99 for kind in common]
    return [result.latency_us.p99, result.latency_us.p999, *by_kind]


def served_rps(scenario: str, settings: dict, clients: int) -> float:
    load = {"arrivals": "closed", "clients": clients, "mix": deploy(scenario).mix}
    return simulate(scenario, settings | {"load": load, "duration": "3s"}).throughput_rps


def study(bench: Bench, scenario: str, options: argparse.Namespace) -> None:
    deployment = deploy(scenario)
    load = deployment.scenario.load
    theirs = {} if scenario in WORKLOADS else {"policies": {"concurrency": "nightcore", "ordering": "fifo"}}
    arrivals = {"load.pacing.timed_from": "due"} if load.connections else {}
    clients = load.connections or 8 * deployment.runtime.cores
    capacity_rps = served_rps(scenario, theirs, clients)
    ceiling_rps = served_rps(scenario, ALWAYS_BUSY, 8 * clients)
    print(f"{scenario}: nightcore serves {capacity_rps:.0f}/s; no policy can serve over {ceiling_rps:.0f}/s")

    def tails(settings: dict, rate_rps: float, seeds: int = options.seeds) -> list[float]:
        runs = [
            (scenario, arrivals | settings | {"seed": seed}, rate_rps, options.requests)
            for seed in range(seeds)
        ]
        return [geometric_mean(column) for column in zip(*bench.map(tails_us, runs), strict=True)]

    for share in options.shares:
        rate_rps = share * capacity_rps
        base = tails(theirs, rate_rps)
        print(
            f"  at {share:.0%}: p99 {base[0] / 1000:.1f} ms. No policy can reach a p99 under "
            f"{tails(ALONE, rate_rps, 1)[0] / base[0]:.2f}x, or a load over {ceiling_rps / rate_rps:.2f}x."
        )
        for name, policies in CANDIDATES.items():
            ours = tails({"policies": policies}, rate_rps)
            p99, p999, *kinds = (our / their for our, their in zip(ours, base, strict=True))
            print(f"    {name:28}p99 {p99:.2f}x  p99.9 {p999:.2f}x  worst kind {max(kinds):.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=WORKLOADS)
    parser.add_argument(
        "--shares", type=float, nargs="+", default=[0.9, 0.95], help="of nightcore's capacity"
    )
    parser.add_argument("--requests", type=int, default=30_000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    with Bench(options.jobs) as bench:
        for scenario in options.scenarios:
            study(bench, scenario, options)


if __name__ == "__main__":
    main()
