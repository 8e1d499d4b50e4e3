"""How CPU time and peak memory grow with a scenario's size. It needs no idle machine.

    python benchmarks/sizes.py [functions] [nodes] [cores] [waiting] [queued] [command] [live] [VARIANT ...]

A variant is a preset, a built-in policy such as `ordering=lifo`, a user's such as `ordering=own`, or
`handlers`; `ordering` is all of that kind. A cell is the seconds to set up, the microseconds for each call,
and the peak megabytes, in a process of its own.
"""

import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import psutil
import tomli_w

import tailtwin
from tailtwin import Simulation, policies
from tailtwin.model.runtime import PRESETS
from tailtwin.real.processes import cpu_time_ns

CALLS, CHAIN, WORK_S = 100_000, 5, 200e-6
SIZES = {
    "functions": (1, 50, 500, 5000),
    "nodes": (1, 10, 100, 1000),
    "cores": (1, 16, 256),
    "waiting": (10**4, 10**5, 10**6),  # requests in flight, each in a `wait`
    "queued": (10**4, 10**5, 10**6),  # the same, for a core or a worker
}
LIVE_FUNCTIONS = (1, 50, 500)  # most runtimes give each a process
NEEDS = {
    "placement": {"preset": "pyrosome"},
    "threading": {"preset": "mutune"},
    "ordering": {"workers": 8},
}


class OwnBalancer(policies.Balancer):
    def pick(self, call, nodes, now_ns):
        return nodes[call.id % len(nodes)]


class OwnConcurrency(policies.Concurrency):
    def limit(self, pool, now_ns):
        return 4 * self.view.cores


class OwnOrdering(policies.Ordering):
    def rank(self, call, now_ns):
        return call.request_started_ns


class OwnPlacement(policies.Placement):
    def place(self, call, cores, now_ns):
        return cores[self.random.randrange(len(cores))]


OWN = {
    "balancer": OwnBalancer,
    "concurrency": OwnConcurrency,
    "ordering": OwnOrdering,
    "placement": OwnPlacement,
}
VARIANTS = [
    *PRESETS,
    "handlers",
    *[f"{kind}={name}" for kind, names in policies.BUILT_IN.items() if kind != "cut" for name in names],
    *[f"{kind}=own" for kind in OWN],
]


def handler_of(steps):
    async def handler(ctx, payload):
        for step in steps:
            for verb, subject in step.items():
                await getattr(ctx, verb)(subject)

    return handler


def scenario(axis, size, variant):
    """Chains of five functions, at 40% load but for their overheads; in flight, one function."""
    sizes = {"functions": CHAIN, "nodes": 1, "cores": 8} | {axis: size}
    count = sizes["functions"]
    steps = {f"f{number}": [{"work": f"exp({WORK_S}s)"}] for number in range(count)}
    for number in range(1, count):
        steps[f"f{number - 1}"] += [{"call": f"f{number}"}] * bool(number % CHAIN)
    calls_per_s = 0.4 * sizes["nodes"] * sizes["cores"] / WORK_S
    load = {"rate": calls_per_s / min(count, CHAIN), "mix": dict.fromkeys(list(steps)[::CHAIN], 1)}
    duration_s = max(CALLS / calls_per_s, 20 * CHAIN * WORK_S)  # A shorter run is all ramp.
    if axis == "waiting":
        steps, load, duration_s = (
            {"f0": [{"wait": "exp(1000s)"}]},
            {"arrivals": "closed", "clients": size},
            1000,
        )
    if axis == "queued":
        steps, load = {"f0": steps["f0"][:1]}, {"arrivals": "closed", "clients": size}
        duration_s = size * WORK_S / sizes["cores"]
    kind, _, name = variant.partition("=")
    runtime = {"preset": variant} if variant in PRESETS else NEEDS.get(kind, {})
    if kind == "scaler":
        runtime = {"max_nodes": 2 * sizes["nodes"]}
    return {
        "warmup": "0s",
        "duration": f"{duration_s:.9f}s",
        "functions": {
            name: {"handler": handler_of(own)} if variant == "handlers" else {"steps": own}
            for name, own in steps.items()
        },
        "load": load,
        "runtime": runtime | {"nodes": sizes["nodes"], "cores": sizes["cores"]},
        "policies": {kind: OWN[kind] if name == "own" else name} if name else {},
    }


def simulated(*case):
    began_s = time.process_time()
    simulation = Simulation(scenario(*case))
    ready_s = time.process_time()
    calls = simulation.run().calls
    each_us = 1e6 * (time.process_time() - ready_s) / (calls.external + calls.internal)
    return f"{ready_s - began_s:6.2f} s {each_us:6.1f} us {resource.getrusage(0).ru_maxrss >> 10:5} MB"


def from_the_command_line(*case):
    """The whole process, with its imports, the file and the JSON."""
    with tempfile.NamedTemporaryFile(suffix=".toml") as file:
        tomli_w.dump(scenario(*case), file)
        file.flush()
        subprocess.check_output([sys.executable, "-m", "tailtwin", "simulate", file.name, "--json"])
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return f"{used.ru_utime + used.ru_stime:6.2f} s {used.ru_maxrss >> 10:5} MB"


def live(functions, variant):
    """Of all the engine's processes, once it serves and has answered a `status`. Shared pages count once."""
    runtime = {"preset": variant} if variant in PRESETS else {}
    with tailtwin.serve(scenario("functions", functions, variant) | {"runtime": runtime}) as server:
        server.status()
        processes = psutil.Process().children(recursive=True)
        cpu_ns = sum(map(cpu_time_ns, [process.pid for process in processes]))
        size_bytes = sum(process.memory_full_info().pss for process in processes)
    return f"{cpu_ns / 1e9:6.2f} s {size_bytes >> 20:5} MB"


def row(label, job, cases):
    print(f"{label:38}", end="")
    for case in cases:
        with ProcessPoolExecutor(1, get_context("fork")) as pool:
            print(" |", pool.submit(job, *case).result(), end="", flush=True)
    print()


def main(*words):
    parts = [part for part in (*SIZES, "command", "live") if part in words] or [*SIZES, "command", "live"]
    variants = [variant for variant in VARIANTS if {variant, variant.partition("=")[0]} & set(words)]
    for part in parts:
        print(f"{part}: {SIZES.get(part, LIVE_FUNCTIONS if part == 'live' else '')}")
        if part == "command":
            for axis, sizes in SIZES.items():
                row(f"{axis} {sizes}", from_the_command_line, [(axis, size, "tailtwin") for size in sizes])
        elif part == "live":
            for variant in variants or ("tailtwin", "nightcore", "pyrosome", "handlers"):
                row(variant, live, [(size, variant) for size in LIVE_FUNCTIONS])
        else:
            for variant in variants or VARIANTS:
                row(variant, simulated, [(part, size, variant) for size in SIZES[part]])


if __name__ == "__main__":
    main(*sys.argv[1:])
