"""The live engine's speed, with Python handlers that do nothing, in units of the pipe round trip R.

    python benchmarks/engine.py [calls] [nightcore] [http] [cpu] [busy] [memory]

It needs an idle machine and, for `http`, wrk.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import psutil

import tailtwin
from tailtwin.real.probes import pipe_round_trips_ns

ROUNDS = 3


async def nop(ctx, payload):
    return b""


async def timed(ctx, payload):
    """Times each call that it makes, and returns the percentiles."""
    order = json.loads(payload)
    body, samples, clock = bytes(order["size"]), [], time.perf_counter_ns
    end_ns = clock() + order["seconds"] * 1e9
    while clock() < end_ns:
        if order["idle"]:
            await ctx.wait("1ms")
        began_ns = clock()
        await ctx.call("nop", body)
        samples.append(clock() - began_ns)
    samples.sort()
    return json.dumps([samples[len(samples) * share // 100] / 1000 for share in (50, 99)]).encode()


async def repeated(ctx, payload):
    for _ in range(int(payload)):
        await ctx.call("nop")


def serving(**runtime):
    pool = {"workers": 16} if runtime.get("preset") == "nightcore" else {}
    functions = {handler.__name__: {"handler": handler, **pool} for handler in (nop, timed, repeated)}
    return tailtwin.serve({"functions": functions, "load": {"mix": {"nop": 1}}, "runtime": runtime})


def r_us():
    return median(pipe_round_trips_ns(10_000, max(os.sched_getaffinity(0)))) / 1000


def report(name, measure, *labels):
    """R is taken before each round, since the host's speed drifts."""
    rounds = [(r_us(), measure()) for _ in range(ROUNDS)]
    figures = []
    for index, label in enumerate(labels):
        value = median(figures[index] for _, figures in rounds)
        if label == "a second":
            figures.append(f"{value:,.0f} a second = {median(f[index] * r / 1e6 for r, f in rounds):.2f} / R")
        else:
            figures.append(f"{label} {value:.1f} us = {median(f[index] / r for r, f in rounds):.2f} R")
    print(f"{name:42}{', '.join(figures)}   (R = {median(r for r, _ in rounds):.1f} us)", flush=True)


def call_latency(server, name, size=0, idle=False):
    order = json.dumps({"size": size, "idle": idle, "seconds": 0.4}).encode()
    server.call("timed", order)
    report(name, lambda: json.loads(server.call("timed", order)), "p50", "p99")


def calls_a_second(server, each):
    with ThreadPoolExecutor(16) as callers:
        began = time.perf_counter()
        list(callers.map(server.call, ["repeated"] * 16, [b"%d" % each] * 16))
        return [16 * each / (time.perf_counter() - began)]


def internal_calls(server, name, each):
    call_latency(server, f"{name}: back to back")
    call_latency(server, f"{name}: 4 KB", size=4096)
    call_latency(server, f"{name}: after 1 ms idle", idle=True)
    report(f"{name}: 16 callers", lambda: calls_a_second(server, each), "a second")


def wrk(server, connections):
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "post.lua")
        script.write_text('wrk.method = "POST"\nwrk.body = ""\n')
        command = ["wrk", "-t1", f"-c{connections}", "-d1s", "--latency", "-s", script]
        output = subprocess.check_output([*command, f"{server.url}/function/nop"], text=True)
    assert "Non-2xx" not in output and "Socket errors" not in output, output
    p50, unit = re.search(r"50%\s+([\d.]+)(us|ms)", output).groups()
    return float(p50) * (1000 if unit == "ms" else 1), float(re.search(r"Requests/sec:\s+(\S+)", output)[1])


def over_http(server, name):
    report(f"{name}: HTTP, 1 connection", lambda: wrk(server, 1), "p50")
    report(f"{name}: HTTP, 64 connections", lambda: wrk(server, 64)[1:], "a second")


def calls():
    with serving() as server:
        internal_calls(server, "default", 25_000)
    with serving(pin=True) as server:
        call_latency(server, "pinned: back to back")
    with serving(waiting="poll") as server:
        call_latency(server, "polling: after 1 ms idle", idle=True)


def nightcore():
    with serving(preset="nightcore") as server:
        internal_calls(server, "nightcore", 2_000)
        over_http(server, "nightcore")


def http():
    with serving() as server:
        over_http(server, "default")


def measured(function, load, **runtime):
    cores = len(os.sched_getaffinity(0))
    scenario = {"duration": "1.5s", "warmup": "500ms", "load": load, "runtime": {"cores": cores, **runtime}}
    return tailtwin.measure(scenario | {"functions": {"f": function}})


def cpu():
    with serving() as server:
        before = server.status()
        time.sleep(2)
        after = server.status()
    print(f"Idle: {(after.cpu_s - before.cpu_s) / (after.uptime_s - before.uptime_s):.2%} of a core")
    most_rps = measured({"handler": nop}, {"arrivals": "closed", "clients": 16}).throughput_rps
    for waiting in ("spin", "block"):
        result = measured({"handler": nop}, {"rate": most_rps / 10}, waiting=waiting)
        cost_us, p50_us = result.cpu.us_per_request, result.latency_us.p50
        print(f"At 10% of {most_rps:,.0f} a second, {waiting}: CPU {cost_us:.1f} us, p50 {p50_us:.1f} us")


def busy():
    """With the cores full of real work, spinning must be no worse than blocking."""
    work, cores = {"steps": [{"work": "exp(200us)"}]}, len(os.sched_getaffinity(0))
    for load in ({"rate": 3750 * cores}, {"arrivals": "closed", "clients": 4 * cores}):
        runs = {"spin": [], "block": []}
        for _ in range(ROUNDS):
            for waiting, results in runs.items():
                results.append(measured(work, load, waiting=waiting))
        for waiting, results in runs.items():
            p99_us = median(result.latency_us.p99 for result in results)
            rate_rps = median(result.throughput_rps for result in results)
            print(f"{load}, {waiting}: p99 {p99_us:,.0f} us, {rate_rps:,.0f} a second")


def memory():
    with serving() as server:
        engine = psutil.Process(server.pid)
        for millions in range(0, 51, 10):
            for _ in range(10 if millions else 1):
                calls_a_second(server, 62_500)
            total = sum(process.memory_info().rss for process in [engine, *engine.children(recursive=True)])
            print(f"After {millions + 1} million calls: {total / 2**20:.1f} MB in all processes", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (calls, nightcore, http, cpu, busy, memory)}
    for name in sys.argv[1:] or parts:
        parts[name]()
