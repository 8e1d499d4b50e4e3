"""The most requests a second that a deployment can serve, which is what a rate of "70%" is a share of.

The call graph gives a bound: each function's demand against the cores and the workers that it may use.
Overheads, uneven branches and handlers bring the truth below that. The simulator already knows what they
cost, so it is asked, with a short closed loop, rather than a second model.
"""

import math

from tailtwin.model.application import MAX_WORKERS
from tailtwin.model.deployment import Deployment
from tailtwin.model.errors import InputError
from tailtwin.model.platform import Platform
from tailtwin.model.reading import redeploy
from tailtwin.model.scenario import NOTHING_SCHEDULED
from tailtwin.model.units import SECOND, US
from tailtwin.policies.thread_models import MAX_POOL_THREADS, Threads
from tailtwin.sim.clients import Answer
from tailtwin.sim.environment import Environment
from tailtwin.sim.litter import tidying_up
from tailtwin.sim.run import Run

PILOT_NS = 8000 * 3600 * SECOND
PILOT_CALLS = 60_000
LOG_PILOT_CALLS = 2_000  # The shared log is Python, and a call that uses it takes far longer to simulate.
MAX_CLIENTS = 2**20
MAX_COSTLESS_CLIENTS = 2**14  # With no known demand and no overhead, only a handler can set a limit.
PLATEAU = 0.02  # more clients that gain less than this share gain nothing


def with_plain_rates(
    deployment: Deployment, capacity_rps: float | None = None
) -> tuple[Deployment, float | None]:
    """The deployment with its rates as numbers, and the capacity if any rate was a share of it.

    Every run passes here first, so this is also where a threading policy that lacks a table is given one.
    """
    if any(group.mid_tier for group in deployment.groups):
        from tailtwin.sim.training import with_tables  # Training itself asks for the capacity.

        deployment = with_tables(deployment)
    load = deployment.scenario.load
    if not any(rate.relative for rate in load.rates):
        return deployment, None
    capacity_rps = capacity_rps or estimate_capacity_rps(deployment)
    keys = [f"load.steps.{index}.rate" for index in range(len(load.steps))] or ["load.rate"]
    amounts = [
        float(f"{rate.amount * capacity_rps:.6g}") if rate.relative else rate.amount for rate in load.rates
    ]
    return redeploy(deployment, dict(zip(keys, amounts, strict=True))), capacity_rps


def estimate_capacity_rps(deployment: Deployment, asynchronous: bool = False) -> float:
    """It depends on neither the policies nor the seed, so that all of them face the same load.

    A mid-tier dispatches and blocks, which bears the most, and is synchronous unless `asynchronous`.
    """
    bound_rps = capacity_bound_rps(deployment)
    in_flight = bound_rps * deployment.graph.latency_ns / SECOND if bound_rps < math.inf else 0
    clients, best_rps = math.ceil(min(max(2 * in_flight, 2), MAX_CLIENTS)), 0.0
    while clients <= (
        MAX_CLIENTS if bound_rps < math.inf or _has_costs(deployment) else MAX_COSTLESS_CLIENTS
    ):
        with tidying_up():
            served_rps = _closed_loop_rps(deployment, clients, asynchronous)
        if served_rps >= (1 - PLATEAU) * bound_rps:
            return bound_rps
        if served_rps < (1 + PLATEAU) * best_rps or not served_rps:
            if not best_rps and bound_rps == math.inf:
                break
            return float(f"{max(best_rps, served_rps) or bound_rps:.4g}")
        best_rps, clients = served_rps, clients * 2
    raise InputError(
        'load.rate: nothing limits the capacity, so a rate like "70%" has no meaning; give a number'
    )


def _has_costs(deployment: Deployment) -> bool:
    return deployment.platform != Platform(preset=deployment.platform.preset)


def capacity_bound_rps(deployment: Deployment) -> float:
    graph = deployment.graph
    work_ns = dict.fromkeys(deployment.service_of.values(), 0.0)
    holding_ns = dict(work_ns)
    for function, service in deployment.service_of.items():
        work_ns[service] += graph.visits[function] * graph.work_ns[function]
        holding_ns[service] += graph.visits[function] * graph.holding_ns[function]

    limits = []  # of each resource: how many there are, and how long one request holds them
    for hosts in {_hosts(deployment, service) for service in work_ns}:
        runtimes = [deployment.groups[index].runtime for index in hosts]
        cores = sum(
            runtime.nodes * (runtime.cores - runtime.pin * runtime.io_threads) for runtime in runtimes
        )
        limits.append(
            (cores, sum(work_ns[service] for service in work_ns if _hosts(deployment, service) <= hosts))
        )
    for service, held_ns in holding_ns.items():
        pools = [
            (group.runtime.nodes, group.pools[service].max)
            for group in deployment.groups
            if service in group.pools
        ]
        if all(workers < MAX_WORKERS for _, workers in pools):
            limits.append((sum(nodes * workers for nodes, workers in pools), held_ns))
    return min((count * SECOND / held_ns for count, held_ns in limits if held_ns), default=math.inf)


def _hosts(deployment: Deployment, service: str) -> frozenset[int]:
    return frozenset(index for index, group in enumerate(deployment.groups) if service in group.pools)


def _closed_loop_rps(deployment: Deployment, clients: int, asynchronous: bool) -> float:
    """What `clients` get through with no limit but the pools' own. 0 if they come to a halt."""
    neutral = {"concurrency": "unlimited", "ordering": "fifo"}
    settings = NOTHING_SCHEDULED | {
        "seed": 0,
        "warmup": "0s",
        "duration": f"{PILOT_NS}ns",
        # With any think time at all, a local generator pays for its timers, as it does under an open load.
        "load": {"arrivals": "closed", "clients": clients, "think": "1ns", "mix": deployment.mix},
        "load.generator": deployment.scenario.load.generator,
        "policies": neutral | {"balancer": "least-loaded"},
    }
    scenario = deployment.scenario
    settings |= {f'groups."{name}".policies': neutral for name in scenario.groups}
    for group in deployment.groups:
        settings[deployment.key_of(group, "runtime.max_nodes")] = group.runtime.nodes
        if group.mid_tier:
            cores, workers = group.runtime.cores, min(clients, MAX_POOL_THREADS)
            threads = Threads("ADB", 1, cores, cores) if asynchronous else Threads("SDB", 1, workers)
            settings[deployment.key_of(group, "policies.threading")] = str(threads)
        if group.runtime.has_executors:
            # It leaves no core idle.
            settings[deployment.key_of(group, "policies.placement")] = "work-stealing"
    settings |= {
        f'functions."{name}".timeout': None
        for name, function in scenario.functions.items()
        if function.timeout
    }
    env = Environment()
    pilot = Run(redeploy(deployment, settings), env)
    calls = PILOT_CALLS if scenario.logbook is None else LOG_PILOT_CALLS
    most_turns = PILOT_NS / 10 / max(1, deployment.graph.latency_ns)
    lap = max(4 * clients, round(min(calls / deployment.graph.calls_per_request, most_turns * clients)))
    # The first lap is for the pools to grow.
    lap_ends_ns: list[int] = []
    answers = 0
    done = env.event()

    def count(_: Answer) -> None:
        nonlocal answers
        answers += 1
        if answers in (lap // 2, lap // 2 + lap):
            lap_ends_ns.append(env.now)
            if len(lap_ends_ns) == 2:
                done.succeed()

    pilot.on_answer(count)
    patience_ns = US
    while not done.triggered:
        answers_before = answers
        env.run(until=done | env.timeout(patience_ns))
        if answers == answers_before:
            if patience_ns > max(100 * SECOND, 1000 * deployment.graph.latency_ns):
                return 0
            patience_ns *= 4
        patience_ns = max(patience_ns, env.now // 4)
    return lap * SECOND / max(1, lap_ends_ns[1] - lap_ends_ns[0])
