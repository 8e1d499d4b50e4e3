"""Tries a candidate policy in a process of its own, on a short simulation of what an engine serves."""

import os
from contextlib import suppress
from typing import Any

from tailtwin.model.deployment import Deployment
from tailtwin.model.errors import EngineError, InputError, PolicyError
from tailtwin.model.reading import deploy
from tailtwin.model.scenario import NOTHING_SCHEDULED
from tailtwin.model.units import SECOND
from tailtwin.real.children import Child, Parent
from tailtwin.real.processes import die_with_parent
from tailtwin.real.swapping import Served
from tailtwin.sim.capacity import capacity_bound_rps, with_plain_rates
from tailtwin.sim.environment import Environment
from tailtwin.sim.run import Run

TRIAL_CALLS = 2000
LEAST_REQUESTS = 20
LEAST_LATENCIES = 4  # the length of a trial of functions that mostly wait
PATIENCE_S = 10
MOST_WAITING_CALLS_PER_S = 10_000
STAND_IN = [{"work": "exp(100us)"}]  # Real handlers may reach the world, which a trial must not.
_NOT_TRIED = ("platform", *NOTHING_SCHEDULED)


def try_out(served: Served, policies: dict[str, Any], partners: dict[str, Any]) -> None:
    """Raises `PolicyError` if it raises, returns nonsense, loops, crashes or lets no request through.

    `partners` are the policies of the other kinds that are in use.
    """
    child = Child(_try, os.getpid(), served, policies, partners)
    try:
        child.reply()
        if not child.connection.poll(PATIENCE_S):
            raise PolicyError(f"the policy did not get through a short trial in {PATIENCE_S} s")
        child.reply()
    except EngineError:
        raise PolicyError(
            f"the policy ended its trial's process, with status {child.process.wait()}"
        ) from None
    finally:
        child.end()


def _try(
    parent: Parent, parent_pid: int, served: Served, policies: dict[str, Any], partners: dict[str, Any]
) -> None:
    die_with_parent(parent_pid)  # A policy that loops would never notice that it has gone.
    scenario = {key: table for key, table in served.scenario.items() if key not in _NOT_TRIED}
    scenario["functions"] = {
        name: function | {"handler": None, "steps": STAND_IN} if "handler" in function else function
        for name, function in scenario["functions"].items()
    }
    scenario |= {"load": {"rate": "90%", "mix": served.mix}, "policies": {}, "warmup": "0s"}
    scenario["groups"] = {
        name: group | {"policies": {}} for name, group in scenario.get("groups", {}).items()
    }
    if "threading" in deploy(scenario).policy_kinds:
        scenario["policies"] = {"threading": "SDB"}  # The default would be trained first.
    deployment = deploy(scenario)
    requests = max(LEAST_REQUESTS, TRIAL_CALLS / deployment.graph.calls_per_request)
    deployment, _ = with_plain_rates(deploy(scenario, {"load.rate": _rate(deployment, requests)}))
    duration_ns = round(requests / deployment.scenario.load.rates[0].amount * SECOND)
    parent.reply()

    def run_with(chosen: dict[str, Any]) -> None:
        settings = {"duration": f"{duration_ns}ns", "policies": scenario["policies"] | chosen}
        requests = Run(deploy(deployment.scenario, settings), Environment()).run().requests
        if requests.offered and not (requests.completed or requests.failed):
            raise PolicyError("the policy let no request through in a short trial")

    sound = {}
    for kind, partner in partners.items():
        # It may have come from a notebook, or its file may have gone. That is not the candidate's fault.
        with suppress(InputError, PolicyError):
            run_with({kind: partner})
            sound[kind] = partner
    run_with(sound | policies)
    parent.reply()


def _rate(deployment: Deployment, requests: float) -> str | float:
    """Functions that mostly wait have no capacity that a short trial could reach, or soon find."""
    graph = deployment.graph
    if graph.latency_ns and capacity_bound_rps(deployment) * graph.latency_ns > requests * SECOND:
        steady_rps = requests * SECOND / (LEAST_LATENCIES * graph.latency_ns)
        return min(steady_rps, MOST_WAITING_CALLS_PER_S / graph.calls_per_request)
    return "90%"
