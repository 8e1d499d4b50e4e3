"""Each placement's p99 on the paper's short and long functions, with lognormal times. Simulated."""

import sys
from statistics import fmean

import tailtwin
from tailtwin.policies import BUILT_IN

SEEDS = (1, 2, 3)

if __name__ == "__main__":
    for name in sys.argv[1:] or BUILT_IN["placement"]:
        settings = {"policies.placement": name, "duration": "300s"}
        runs = [tailtwin.simulate("pyrosome-unstable", settings | {"seed": seed}) for seed in SEEDS]
        short_ms, long_ms = (
            fmean(run.request_kinds[kind].latency_us.p99 for run in runs) / 1000 for kind in ("short", "long")
        )
        lost = sum(run.requests.offered - run.requests.completed for run in runs)
        print(
            f"{name:16}short {short_ms:6,.0f} ms, long {long_ms:6,.0f} ms, {lost} not completed", flush=True
        )
