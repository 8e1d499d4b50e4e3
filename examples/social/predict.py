"""Traces the social network at a light load, imports that, and holds a prediction against a heavier one.

python examples/social/predict.py [PLATFORM_FILE]      # with a Redis at REDIS_URL, to which it writes
"""

import sys
import tempfile
from pathlib import Path

import tailtwin

APP = Path(__file__).with_name("app.toml")


def predict(platform, light_rps=200, heavy_rps=500, duration="3s"):
    """The simulated result at the heavier load, and the measured one."""
    with tempfile.TemporaryDirectory() as folder:
        spans, fitted = Path(folder, "spans.jsonl"), Path(folder, "fitted.toml")
        light = tailtwin.measure(APP, {"load.rate": light_rps, "duration": duration}, otlp=spans)
        assert not light.errors, light.errors
        # Redis answers quickly, so nearly all of a function's own time is its client's Python.
        tailtwin.import_traces([spans], fitted, steps_only=True, cpu_share="100%")
        heavy = {"load.rate": heavy_rps, "duration": duration}
        same_host = {
            "runtime": light.scenario["runtime"],
            "platform": platform,
            "load.generator": "local",
            "warmup": "1s",
        }
        return tailtwin.simulate(fitted, heavy | same_host), tailtwin.measure(APP, heavy)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        host = sys.argv[1] if sys.argv[1:] else str(Path(folder, "host.toml"))
        if not sys.argv[1:]:
            tailtwin.calibrate(host)
        for result in predict({"file": host}):
            p50, p99, cores = result.latency_us.p50, result.latency_us.p99, result.cpu.busy_cores
            print(f"{result.source:10} p50 {p50:,.0f} us, p99 {p99:,.0f} us, {cores:.2f} cores busy")
