"""The simulator's speed beside plain SimPy (S) and cimba, interleaved in one run, on one core.

Each figure is the median of several rounds, in simulated requests (or calls) per CPU-second.
"""

import os
import resource
import subprocess
import sys
import time
from collections import defaultdict
from functools import partial
from statistics import median

import peer_cimba
import peer_cimba_events
import peer_simpy

import tailtwin
from tailtwin.policies import Ordering

ROUNDS = 5
EVERY_EFFECT = {
    "platform.hyperthreads": True,
    "platform.stalls_per_second": 2.5,
    "platform.stall": "uniform(500us, 4ms)",
    "platform.timer_overshoot": "exp(5us)",
}


class PythonFifo(Ordering):
    def rank(self, call, now_ns):
        return call.received_ns


def requests(scenario, **settings):
    return tailtwin.simulate(scenario, {"warmup": "0s", **settings}).requests.completed


def calls(**settings):
    result = tailtwin.simulate(
        "compose-post", {"warmup": "0s", "load.rate": 1400, **EVERY_EFFECT, **settings}
    )
    assert not result.saturated
    return result.calls.external + result.calls.internal


IN_PYTHON = {"policies.ordering": PythonFifo}
CONTENDERS = {
    ("W1", "SimPy"): lambda: peer_simpy.w1(100_000)[0],
    ("W1", "cimba"): lambda: peer_cimba.w1(2_000_000)[0],
    ("W1", "cimba, tuned by hand"): lambda: peer_cimba_events.w1(3_000_000)[0],
    ("W1", "tailtwin"): partial(requests, "w1", duration="50s"),
    ("W1", "tailtwin, Python policy"): partial(requests, "w1", duration="25s", **IN_PYTHON),
    ("W2", "SimPy"): lambda: peer_simpy.w2(12_000)[0],
    ("W2", "cimba"): lambda: peer_cimba.w2(300_000)[0],
    ("W2", "cimba, tuned by hand"): lambda: peer_cimba_events.w2(500_000)[0],
    ("W2", "tailtwin"): partial(requests, "w2", duration="80s"),
    ("W2", "tailtwin, Python policy"): partial(requests, "w2", duration="40s", **IN_PYTHON),
    ("15 calls, every OS effect", "tailtwin"): partial(calls, duration="20s"),
    ("15 calls, every OS effect", "tailtwin, Python policy"): partial(calls, duration="20s", **IN_PYTHON),
}


def per_cpu_second(run):
    started = time.process_time()
    return run() / (time.process_time() - started)


def help_seconds():
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "tailtwin", "--help"], check=True, capture_output=True)
    return time.perf_counter() - started


def main():
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for peer in (peer_cimba, peer_cimba_events):
        peer.w1(1000), peer.w2(1000)  # It compiles each model on first use.
    speeds = defaultdict(list)
    for _ in range(ROUNDS):
        for name, run in CONTENDERS.items():
            speeds[name].append(per_cpu_second(run))
    for (model, tool), samples in speeds.items():
        baseline = median(speeds["W2" if model == "W2" else "W1", "SimPy"])
        print(f"{model:27}{tool:25}{median(samples):12,.0f} a CPU-second {median(samples) / baseline:7.1f} S")
    before_kb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    count = requests("w1", duration="500s")
    growth_kb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before_kb
    print(f"Peak memory grew by {growth_kb} KB over {count:,} more requests.")
    print(f"tailtwin --help takes {median(help_seconds() for _ in range(9)):.3f} s.")


if __name__ == "__main__":
    main()
