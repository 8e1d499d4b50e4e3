"""Holds the simulated executors against live ones: on two real cores, and on sixteen emulated ones.

    python benchmarks/executors_validation.py PLATFORM.toml real|emulated [placement ...]

The platform is what `tailtwin calibrate` wrote. The load is the paper's short and long functions, sped up.
"""

import sys

import tailtwin
from tailtwin.policies import BUILT_IN

SETUPS = {  # the runtime, the short function's time in microseconds, and the load
    "real": ({"cores": 2}, 200, "50%"),
    "emulated": ({"cores": 16, "emulate_cores": True}, 2000, "70%"),
}


def main(platform, setup, *names):
    runtime, short_us, rate = SETUPS[setup]
    threshold = {"threshold": f"{5 * short_us}us"}
    placements = [
        {"use": name} | (threshold if "partition" in name else {}) for name in names or BUILT_IN["placement"]
    ]
    settings = {f"runtime.{key}": value for key, value in runtime.items()} | {
        "functions.short.steps": [{"work": f"{short_us}us"}],
        "functions.long.steps": [{"work": f"{10 * short_us}us"}],
        "load.rate": rate,
        "warmup": "200ms",
        "duration": "1.2s",
        "platform.file": platform,
    }
    print(tailtwin.validate("pyrosome-short-long", {"policies.placement": placements}, settings))


if __name__ == "__main__":
    main(*sys.argv[1:])
