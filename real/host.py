"""Fits a scenario to the cores of this host."""

import os
from itertools import cycle, islice
from typing import Any

from tailtwin.model.deployment import Deployment
from tailtwin.model.errors import InputError
from tailtwin.model.reading import deploy
from tailtwin.model.units import nanoseconds

MAX_FIRST_PROCESSES = 10_000


def host_cpus() -> list[int]:
    return sorted(os.sched_getaffinity(0))


def cores_of(deployment: Deployment) -> int:
    """The real ones that it needs."""
    runtimes = [group.runtime for group in deployment.groups]
    return sum(1 if runtime.emulate_cores else runtime.nodes * runtime.cores for runtime in runtimes)


def cpus_by_node(deployment: Deployment) -> list[list[int]]:
    """Nodes take the host's cores in turn, and share them only if there are too few."""
    cpus = cycle(host_cpus())
    return [
        list(islice(cpus, group.runtime.cores))
        for group in deployment.groups
        for _ in range(group.runtime.most_nodes)
    ]


def check_fits(deployment: Deployment) -> None:
    needed, there = cores_of(deployment), len(host_cpus())
    if needed > there:
        raise InputError(
            f"it needs {needed} cores and this host has {there}; set runtime.cores, "
            "or give --scale-to-host to scale cores and load together"
        )


def check_has_engine(deployment: Deployment) -> None:
    """Asked first of all, as training a threading table for such a scenario can take minutes."""
    for group in deployment.groups:
        if group.runtime.server != "engine":
            raise InputError(
                f'runtime.server = "{group.runtime.server}", as in the presets rpc and openfaas, '
                'is for the simulator alone; choose another runtime.preset, or set it to "engine"'
            )


def check_processes(deployment: Deployment) -> None:
    count = sum(
        group.runtime.nodes * min(pool.min, group.runtime.cores if shared else pool.min)
        for group in deployment.groups
        if not group.runtime.has_executors
        for shared in [group.runtime.threads == "event-loop"]
        for pool in group.pools.values()
    )
    if count > MAX_FIRST_PROCESSES:
        raise InputError(f"it would start {count:,} worker processes; the limit is {MAX_FIRST_PROCESSES:,}")


def with_host_cores(deployment: Deployment) -> Deployment:
    """For serving: what does not fit is cut down, and a single node with no `cores` gets them all."""
    check_has_engine(deployment)
    scenario = deployment.scenario
    if any(group.runtime.emulate_cores for group in deployment.groups):
        return deployment
    if not scenario.groups and deployment.runtime.nodes == 1 and "cores" not in scenario.runtime:
        return deploy(scenario, _resized(deployment, len(host_cpus()) / deployment.runtime.cores))
    return deploy(scenario, _resized(deployment, min(1, len(host_cpus()) / cores_of(deployment))))


def scaled_to_host(deployment: Deployment) -> tuple[Deployment, float | None]:
    """With cores and load scaled together, and the factor; `None` if it fits as it is."""
    needed, there = cores_of(deployment), len(host_cpus())
    if needed <= there:
        return deployment, None
    smaller = deploy(deployment.scenario, _resized(deployment, there / needed))
    factor = min(cores_of(smaller), there) / needed
    load = deployment.scenario.load
    keys = [f"load.steps.{index}.rate" for index in range(len(load.steps))] or ["load.rate"]
    settings: dict[str, Any] = {
        key: rate.amount * factor for key, rate in zip(keys, load.rates, strict=False) if not rate.relative
    }
    if load.clients:
        settings["load.clients"] = max(1, round(load.clients * factor))
    if load.arrivals == "recorded":
        times = [f"{round(time_ns / factor)}ns" for time_ns in load.recorded_ns()]
        settings |= {"load.file": None, "load.times": times}
    if load.is_one_replay:
        settings["load.speed"] = (load.speed or 1) * factor
    if load.arrivals == "recorded" or load.is_one_replay:
        for key in ("warmup", "duration"):
            settings[key] = f"{round(nanoseconds(getattr(deployment.scenario, key)) / factor)}ns"
    return deploy(smaller.scenario, settings), factor


def _resized(deployment: Deployment, factor: float) -> dict[str, Any]:
    """Each group keeps its nodes for as long as each can have a core, and keeps at least one core."""
    settings: dict[str, Any] = {}
    for group in deployment.groups:
        runtime = group.runtime
        total = max(1, int(runtime.nodes * runtime.cores * factor + 1e-9))
        nodes = min(runtime.nodes, total)
        cores = total // nodes
        own: dict[str, Any] = {"nodes": nodes, "cores": cores}
        if cores < runtime.cores:
            own["io_threads"] = max(1, min(int(runtime.io_threads * factor), cores - 1))
            own["pin"] = runtime.pin and cores > 1
            if runtime.dispatcher_cores:
                own["dispatcher_cores"] = max(1, runtime.dispatcher_cores * cores // runtime.cores)
        settings |= {deployment.key_of(group, f"runtime.{key}"): value for key, value in own.items()}
    return settings


def on_this_host(deployment: Deployment, scale_to_host: bool) -> tuple[Deployment, float | None]:
    check_has_engine(deployment)
    if scale_to_host:
        return scaled_to_host(deployment)
    check_fits(deployment)
    return deployment, None
