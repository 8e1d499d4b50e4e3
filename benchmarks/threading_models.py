"""A live mid-tier on this host: adaptation's cost, the simulator's error, and the two trainings.

Usage: threading_models.py [cost] [validate] [tables] [HOST.toml]. With no platform file it calibrates first.
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

import tailtwin

ROUNDS = 3
GRID = {"loads": [1000, 4000], "threads": ["SIP1", "SIB2", "SDB1-2"]}
FAN_OUT = {
    "warmup": "100ms",
    "duration": "700ms",
    "functions": {
        "front": {"steps": [{"work": "exp(50us)"}, {"parallel": ["leaf", "leaf"]}]},
        "leaf": {"steps": [{"work": "20us"}], "workers": 2},
    },
    "load": {"rate": 2000},
    "runtime": {"preset": "mutune", "cores": 2},
}


def cost() -> None:
    """With a table of one row, mutune does all its work for each call and ends with the static threads."""
    table = {"format": 1, "loads_rps": [1], "p99_us": {"SDB1-32": [1]}}
    policies = {"SDB1-32": "SDB1-32", "mutune": {"use": "mutune", "table": table}, "adaptive": "adaptive"}
    settings = {"load": {"arrivals": "closed", "clients": 24}, "functions.front.steps.0.work": "0s"}
    rates_rps: dict[str, list[float]] = {name: [] for name in policies}
    for _ in range(ROUNDS):
        for name, policy in policies.items():
            result = tailtwin.measure(FAN_OUT, settings | {"policies.threading": policy})
            rates_rps[name].append(result.throughput_rps)
    for name, rates in rates_rps.items():
        print(f"{name}: {median(rates):,.0f} requests a second ({min(rates):,.0f} to {max(rates):,.0f})")


def validate(platform: str) -> None:
    vary = {"policies.threading": ["SIB2", "SDB1-2", "AIB1-1", "SIP1"]}
    print(tailtwin.validate(FAN_OUT, vary, {"platform.file": platform, "policies.threading": "SDB"}))


def tables(platform: str) -> None:
    """Each table's choice at each load is judged by what the live training measured for it."""
    settings = {"platform.file": platform, "load.generator": "local"}
    simulated, live = (tailtwin.train(FAN_OUT, settings, live=live, jobs=1, **GRID) for live in (False, True))
    print(simulated, live, sep="\n\n")
    for index, load_rps in enumerate(GRID["loads"]):
        chosen = [
            [choice.threads for choice in training.choices if choice.from_rps <= load_rps][-1]
            for training in (simulated, live)
        ]
        p99_us = [[*live.table.p99_us[threads][index:], float("inf")][0] for threads in chosen]
        print(f"At {load_rps:,}: {chosen[0]} has {p99_us[0] / p99_us[1]:.2f} times the p99 of {chosen[1]}.")


if __name__ == "__main__":
    parts = [word for word in sys.argv[1:] if not word.endswith(".toml")] or ["cost", "validate", "tables"]
    with tempfile.TemporaryDirectory() as folder:
        host = next((word for word in sys.argv[1:] if word.endswith(".toml")), str(Path(folder, "host.toml")))
        if parts != ["cost"] and not Path(host).exists():
            tailtwin.calibrate().save(host)
        for part in parts:
            cost() if part == "cost" else {"validate": validate, "tables": tables}[part](host)
