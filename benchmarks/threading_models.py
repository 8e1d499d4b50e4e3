"""A live mid-tier on this host: adaptation's cost, the simulator's error, and the two trainings.

Usage: threading_models.py [cost] [validate] [tables] [HOST.toml]. With no platform file it calibrates first.
"""

import random
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

import tailtwin
from tailtwin.explore.intervals import interval

COST_ROUNDS = 40
TURN_MS = 100
TABLE_LOADS_RPS = (1500, 4000)
TABLE_ROUNDS = 5
FAN_OUT = {
    "warmup": "100ms",
    "duration": "1s",
    "functions": {
        "front": {"steps": [{"work": "exp(50us)"}, {"parallel": ["leaf", "leaf"]}]},
        "leaf": {"steps": [{"work": "20us"}], "workers": 2},
    },
    "load": {"rate": 2000},
    "runtime": {"preset": "mutune", "cores": 2},
}


def cost() -> None:
    """The host's speed drifts, so the policies take short turns in one run, and are compared round by round.

    Each ends up with the static threads. The second static turn shows what no cost at all looks like.
    """
    table = {"format": 1, "loads_rps": [1], "p99_us": {"SDB1-32": [1]}}
    policies = {
        "static": "SDB1-32",
        "static again": "SDB1-32",
        "mutune": {"use": "mutune", "table": table},
        "adaptive": "adaptive",
    }
    shuffler = random.Random(1)
    turns = [name for _ in range(COST_ROUNDS) for name in shuffler.sample(list(policies), len(policies))]
    settings = {
        "load": {"arrivals": "closed", "clients": 24},
        "functions.front.steps.0.work": "0s",
        "policies.threading": "SDB1-32",
        "duration": f"{len(turns) * TURN_MS}ms",
        "window": f"{TURN_MS // 2}ms",
        "swaps": [{"at": f"{at * TURN_MS}ms", "threading": policies[name]} for at, name in enumerate(turns)],
    }
    result = tailtwin.measure(FAN_OUT, settings)
    settled_rps = np.array(result.over_time.throughput_rps[1::2])  # The first half has the swap in it.
    rates_rps = {name: settled_rps[np.array(turns) == name] for name in policies}
    print(f"static: {rates_rps['static'].mean():,.0f} requests a second. {result.threading}")
    for name in list(policies)[1:]:
        losses = 1 - rates_rps[name] / rates_rps["static"]
        low, high = interval(losses)
        print(f"{name} costs {losses.mean():+.1%}; from {low:+.1%} to {high:+.1%} at 95% confidence")


def validate(platform: str) -> None:
    vary = {"policies.threading": ["SIB2", "SDB1-2", "AIB1-1", "SIP1"]}
    settings = {"platform.file": platform, "policies.threading": "SDB", "duration": "2s"}
    print(tailtwin.validate(FAN_OUT, vary, settings))


def tables(platform: str) -> None:
    """`mutune` serves live with each table in turn, at loads that neither was trained on."""
    settings = {"platform.file": platform, "load.generator": "local"}
    trainings = [tailtwin.train(FAN_OUT, settings, live=live) for live in (False, True)]
    print(*trainings, sep="\n\n")
    for load_rps in TABLE_LOADS_RPS:
        p99_us: list[list[float]] = [[], []]
        for _ in range(TABLE_ROUNDS):
            for training, runs_us in zip(trainings, p99_us, strict=True):
                chosen = {"load.rate": load_rps, "policies.threading.table": training.table}
                runs_us.append(tailtwin.measure(FAN_OUT, settings | chosen).latency_us.p99)
        simulated_us, live_us = map(median, p99_us)
        print(f"At {load_rps:,}, the simulated table has {simulated_us / live_us:.2f} times the p99.")
        print("  Each run, in us:", *[[round(run_us) for run_us in runs_us] for runs_us in p99_us])


if __name__ == "__main__":
    parts = [word for word in sys.argv[1:] if not word.endswith(".toml")] or ["cost", "validate", "tables"]
    with tempfile.TemporaryDirectory() as folder:
        host = next((word for word in sys.argv[1:] if word.endswith(".toml")), str(Path(folder, "host.toml")))
        if parts != ["cost"] and not Path(host).exists():
            tailtwin.calibrate().save(host)
        for part in parts:
            cost() if part == "cost" else {"validate": validate, "tables": tables}[part](host)
