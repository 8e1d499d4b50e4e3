"""Functions that do nothing. What they take beyond the operating system's costs is the runtime's own.

Each application brings out one cost. Most poll, since a wake-up varies by more than the whole of such a cost.
"""

from collections.abc import Callable
from typing import Any

from tailtwin.model.tables import merged
from tailtwin.model.units import MS, US, nanoseconds
from tailtwin.sim.simulation import simulate
from tailtwin.validation.measuring import measure

CHAIN_CALLS = 8
RATE_RPS = 2000

Tables = dict[str, Any]


async def _nothing(ctx: Any, payload: bytes) -> bytes:
    return b""


def _closed(clients: int) -> Tables:
    return {"arrivals": "closed", "clients": clients, "generator": "local"}


def _scenarios(effort: float) -> dict[str, Tables]:
    leaf = {
        "functions": {"leaf": {"steps": []}},
        "warmup": "100ms",
        "duration": f"{effort * 400:.0f}ms",
        "load": {"rate": RATE_RPS, "generator": "local"},
        "runtime": {"cores": 2, "pin": True, "waiting": "poll"},
    }
    chain = merged(leaf, {"functions": {"chain": {"steps": [{"call": "leaf"}] * CHAIN_CALLS}}})

    def echo(size: str) -> Tables:
        sizes = {"input_size": size, "output_size": size}
        return merged(leaf, {"functions": {"leaf": sizes}}) | {"load": _closed(1)}

    return {
        "leaf": leaf,
        "chain": chain,
        "handler": chain | {"functions": chain["functions"] | {"leaf": {"handler": _nothing}}},
        "payload": echo("48KB"),
        "long payload": echo("512KB"),
        # The probes' sleepers run next to no code. The engine's wake to find theirs gone from the caches.
        "sleepers": merged(leaf, {"runtime": {"waiting": "block"}, "load": {"rate": RATE_RPS // 2}}),
        # It cannot poll, so its clients keep the cores from idling. Its lock costs most between cores.
        "mid-tier": chain
        | {
            "load": _closed(4),
            "runtime": {"preset": "mutune", "cores": 2, "workers": 1},
            "policies": {"threading": "SIB4"},
        },
        # Each client's one request waits for a worker of its own, and a pool starts one at a time.
        "launches": {
            "functions": {"leaf": {"steps": [{"wait": "100ms"}]}},
            "warmup": "0s",
            "duration": "50ms",
            "load": _closed(15),
            "runtime": {"cores": 2, "threads": "per-worker", "waiting": "block", "workers": {"min": 1}},
            "policies": {"concurrency": "unlimited"},
        },
    }


class Empties:
    def __init__(self, effort: float) -> None:
        """`effort` is up to 1."""
        self._scenarios = _scenarios(effort)
        self._measured_us: dict[str, list[float]] = {name: [] for name in self._scenarios}

    def run_round(self) -> None:
        for name, scenario in self._scenarios.items():
            self._measured_us[name].append(measure(scenario).latency_us.p50 or 0)

    def with_own_costs(self, platform: Tables) -> Tables:
        """`platform` has the operating system's."""

        def slower_wake_ups(more: str) -> Tables:
            points = [(idle, nanoseconds(delay) + nanoseconds(more)) for idle, delay in platform["wake_slow"]]
            return {"wake_slow": [[idle, f"{delay_ns}ns"] for idle, delay_ns in points]}

        platform = self._with_cost(platform, "launches", lambda cost: {"worker_start": cost}, MS)
        platform |= self._message_costs(platform)
        platform = self._with_cost(platform, "payload", lambda cost: {"ring": {"per_kb": cost}})
        platform = self._with_cost(platform, "long payload", lambda cost: {"ring": {"per_kb_beyond": cost}})
        platform = self._with_cost(platform, "sleepers", slower_wake_ups, 10 * US)
        return self._with_cost(platform, "mid-tier", lambda cost: {"server_lock": cost})

    def _message_costs(self, platform: Tables) -> dict[str, str]:
        costs = dict.fromkeys(("generator", "gateway", "dispatch", "worker", "handler"), "0ns")
        left_ns = {name: self._left_ns(name, platform | costs) for name in ("leaf", "chain", "handler")}
        # A call within the node is two messages for the dispatcher and two for workers. A request has three
        # of those, and two each for the gateway and the generator.
        inner_ns = max(0, left_ns["chain"] - left_ns["leaf"]) / CHAIN_CALLS / 4
        outer_ns = max(0, left_ns["leaf"] - 3 * inner_ns) / 4
        handler_ns = max(0, left_ns["handler"] - left_ns["chain"]) / CHAIN_CALLS
        own_ns = (outer_ns, outer_ns, inner_ns, inner_ns, handler_ns)
        return {key: f"{round(cost_ns)}ns" for key, cost_ns in zip(costs, own_ns, strict=True)}

    def _with_cost(
        self, platform: Tables, name: str, keys_for: Callable[[str], Tables], trial_ns: int = US
    ) -> Tables:
        """How often a request pays the cost, or waits for it, is the simulator's to say."""

        def costing(cost_ns: float) -> Tables:
            return merged(platform, keys_for(f"{round(cost_ns)}ns"))

        free_ns, paid_ns = [self._left_ns(name, costing(cost_ns)) for cost_ns in (0, trial_ns)]
        return costing(trial_ns * max(0, free_ns) / max(trial_ns, free_ns - paid_ns))

    def _left_ns(self, name: str, platform: Tables) -> float:
        """By a mean of the rounds, as the probes' costs are: of two speeds, a median would pick one."""
        from scipy.stats import trim_mean

        simulated_us = simulate(self._scenarios[name] | {"platform": platform}).latency_us.p50 or 0
        return (trim_mean(self._measured_us[name], 0.2) - simulated_us) * US
