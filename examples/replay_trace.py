"""Replay traced requests three times as fast, under two orderings. Its arguments may be your own traces."""

import sys

import tailtwin

traces = sys.argv[1:]
if not traces:  # A simulated run's spans stand in for a real system's.
    run = tailtwin.Simulation("w2", {"duration": "200ms", "load.rate": "25%"}, record=True)
    run.run()
    tailtwin.export_otlp(run.recording(), "spans.json")
    traces = ["spans.json"]

for ordering in ("fifo", "lifo"):
    settings = {"policies.ordering": ordering, "runtime.workers": 4, "platform.preset": "ideal"}
    replay = tailtwin.replay(traces, set=settings, speed=3, cpu_share=1)
    print(f"{ordering}: p99 {replay.latency_us.p99:.0f} us, recorded {replay.recorded_latency_us.p99:.0f} us")
