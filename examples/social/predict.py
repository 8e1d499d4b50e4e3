"""Traces the social network at a light load, imports that, and holds a prediction against a heavier one.

python examples/social/predict.py [PLATFORM_FILE]      # with a Redis at REDIS_URL, to which it writes
"""

import sys
import tempfile
from pathlib import Path

import tailtwin

APP = Path(__file__).with_name("app.toml")
# Where requests overlap, a span holds time spent waiting for the core, which would pass for work.
ONE_AT_A_TIME = {"load.arrivals": "closed", "load.clients": 1, "load.think": "2ms"}


def without_waits(part):
    """These handlers have no waits. The traces' are the engine's hops, which the simulator adds itself."""
    if isinstance(part, list):
        return [without_waits(item) for item in part if not (isinstance(item, dict) and "wait" in item)]
    return {key: without_waits(item) for key, item in part.items()} if isinstance(part, dict) else part


def predict(platform, heavy_rps=600, duration="3s"):
    """The simulated result at the heavier load, and the measured one."""
    with tempfile.TemporaryDirectory() as folder:
        spans = Path(folder, "spans.jsonl")
        light = tailtwin.measure(APP, ONE_AT_A_TIME | {"duration": duration}, otlp=spans)
        assert not light.errors, light.errors
        # Redis answers quickly, so nearly all of a function's own time is its client's Python.
        fitted = tailtwin.import_traces([spans], steps_only=True, cpu_share="100%").scenario
    heavy = {"load.rate": heavy_rps, "duration": duration, "warmup": "1s"}
    same_host = {"runtime": light.scenario["runtime"], "platform": platform, "load.generator": "local"}
    return tailtwin.simulate(without_waits(fitted), heavy | same_host), tailtwin.measure(APP, heavy)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        host = sys.argv[1] if sys.argv[1:] else str(Path(folder, "host.toml"))
        if not sys.argv[1:]:
            tailtwin.calibrate(host)
        tailtwin.measure(APP, {"load.rate": 1000})  # Both loads are then to find full timelines.
        for result in predict({"file": host}):
            p50, p99, cores = result.latency_us.p50, result.latency_us.p99, result.cpu.busy_cores
            print(f"{result.source:10} p50 {p50:,.0f} us, p99 {p99:,.0f} us, {cores:.2f} cores busy")
