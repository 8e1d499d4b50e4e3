"""The live per-core runtime: a call between two services in units of the pipe round trip R, and a long chain.

    python benchmarks/executors.py [calls] [chain] [store] [http]

It needs an idle machine with two cores or more and, for `http`, wrk.
"""

import json
import sys
import time
from statistics import median

from engine import ROUNDS, call_latency, nop, over_http, report, timed

import tailtwin

WORK_US, LINKS = 4000, 80


async def increments(ctx, payload):
    began_ns = time.perf_counter_ns()
    for _ in range(5000):
        count, version = await ctx.db_get("count")
        await ctx.db_set("count", (count or 0) + 1, version)
    return json.dumps([(time.perf_counter_ns() - began_ns) / 5000 / 1000]).encode()


def link(number):
    callee = f"link{number + 1}" if number < LINKS else None

    async def handler(ctx, payload):
        await ctx.work("50us")
        if callee:
            await ctx.call(callee)

    return handler


def serving(placement="earliest-idle"):
    functions = {handler.__name__: {"handler": handler} for handler in (nop, timed, increments)}
    runtime = {"preset": "pyrosome", "cores": 2}
    scenario = {"functions": functions, "load": {"mix": {"nop": 1}}, "runtime": runtime}
    return tailtwin.serve(scenario | {"policies": {"placement": placement}})


def calls():
    """The caller's core is busy as it calls, so earliest-idle sends each call to the other."""
    for name, fuse in ("across cores", "never"), ("fused", "always"):
        with serving({"use": "earliest-idle", "fuse": fuse}) as server:
            call_latency(server, name)
            call_latency(server, f"{name}: 4 KB", size=4096)


def chain():
    """Efficiency is the work over the median latency at the client."""
    handlers = {f"link{number}": {"handler": link(number)} for number in range(1, LINKS + 1)}
    in_python = {"functions": handlers, "load.mix": {"link1": 1}}
    for kind, functions in ("steps", {}), ("handlers", in_python):
        for fuse in "never", "always":
            settings = {
                "runtime.cores": 2,
                "duration": "600ms",
                "warmup": "200ms",
                "policies.placement.fuse": fuse,
            }
            runs = [tailtwin.measure("pyrosome-decomposition", settings | functions) for _ in range(ROUNDS)]
            efficiency = WORK_US / median(run.latency_us.p50 for run in runs)
            print(f"4 ms in {LINKS} services, as {kind}, fuse = {fuse}: {efficiency:.1%}", flush=True)


def store():
    with serving() as server:
        report("db_get and db_set", lambda: json.loads(server.call("increments")), "mean")


def http():
    with serving() as server:
        over_http(server, "executors")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (calls, chain, store, http)}
    for name in sys.argv[1:] or parts:
        parts[name]()
