"""A scenario made whole: presets filled in, names checked, and every function given a pool and nodes."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate, count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tailtwin.model.application import MAX_WORKERS, Workers, every_step
from tailtwin.model.callgraph import CallGraph
from tailtwin.model.distributions import cumulative_shares
from tailtwin.model.errors import InputError, inside, unknown
from tailtwin.model.faults import NodeChange, node_changes
from tailtwin.model.load import TAPED_ARRIVALS
from tailtwin.model.log_users import log_users
from tailtwin.model.platform import resolve_platform
from tailtwin.model.runtime import MAX_NODES, OTHER_POLICIES, PRESET_POLICIES, Runtime, resolve_runtime
from tailtwin.model.scenario import Group, Scenario
from tailtwin.model.units import nanoseconds

if TYPE_CHECKING:
    from tailtwin.model.tape import RecordedFunction, Tape

MAX_THREADS = 5_000_000
USUAL_WINDOWS = 50
MAX_WINDOWS = 1000
# A call that waits holds nothing of an executor, so there is no pool to run out.
EXECUTORS_POOL = Workers(MAX_WORKERS, MAX_WORKERS, MAX_WORKERS)
NEEDS = {
    "placement": 'it places calls on executors, so set runtime.preset = "pyrosome"',
    "threading": 'it governs a mid-tier, so set runtime.preset = "mutune", or runtime.mid_tier',
    "scaler": "say how far it may go, with runtime.max_nodes",
}
GATEWAY_KEYS = ("gateway", "gateway_threads", "gateway_cap", "node_timeout", "server")


@dataclass(frozen=True)
class NodeGroup:
    name: str
    runtime: Runtime
    pools: dict[str, Workers]  # by service
    policies: dict[str, Any]  # by kind
    mid_tier: frozenset[str]  # the services that its threading policy governs


class Deployment:
    """Building one is the check that a scenario holds together.

    `like` is one with the very same functions. If they are also used alike, they are not analysed again.
    """

    def __init__(self, scenario: Scenario, like: "Deployment | None" = None) -> None:
        if not scenario.functions:
            raise InputError("functions: a scenario needs at least one, such as [functions.front]")
        self.scenario = scenario
        self.warmup_ns = nanoseconds(scenario.warmup)
        self.duration_ns = nanoseconds(scenario.duration)
        if self.duration_ns == 0:
            raise InputError("duration: must be above 0")
        self.window_ns = self._window_ns()
        self.runtime = resolve_runtime(scenario.runtime)
        self.platform = resolve_platform(scenario.platform)
        self.service_of = scenario.service_of
        # The functions that run their recorded calls.
        self.taped: dict[str, RecordedFunction]
        if like and (like.scenario.tape, like.scenario.requests) == (scenario.tape, scenario.requests):
            self.taped = like.taped
        else:
            like = None
            self.taped = {} if self.tape is None else self.tape.functions_used_by(scenario.functions)
            self._check_functions()
        bounds = self._pool_bounds()
        self.mix = self._mix()
        self.groups = [self._group(*named, bounds) for named in (scenario.groups or {"": Group()}).items()]
        self._check_groups()
        self.scaled_groups = [
            group for group in self.groups if group.runtime.most_nodes > group.runtime.nodes
        ]
        self.node_changes = self._node_changes()
        self.balancer = self._policy("balancer", Group(), self.runtime)
        self._check_swaps()
        entries = [(self.calls_of(kind), share) for kind, share in self.mix.items()]
        is_known = like and list(like.mix.items()) == list(self.mix.items())
        self.graph: CallGraph = (
            like.graph if like and is_known else CallGraph(scenario.functions, entries, self.taped)
        )
        self.cut = self._policy("cut", Group(), self.runtime)
        self.log_users = log_users(scenario, self.graph)

    @property
    def tape(self) -> "Tape | None":
        """It is not kept here, so that it is not sent along to other processes."""
        if self.scenario.tape is None:
            return None
        from tailtwin.model.tape import read_tape  # Other scenarios start sooner without numpy.

        with inside(f"tape: {self.scenario.tape}"):
            return read_tape(Path(self.scenario.tape))

    @property
    def policy_kinds(self) -> set[str]:
        shared = {"balancer"} if self.scenario.logbook is None else {"balancer", "cut"}
        return shared.union(*[group.policies for group in self.groups])

    @property
    def swaps(self) -> list[tuple[int, dict[str, Any]]]:
        """When each scheduled swap is due, from the start, and its policies by kind."""
        timed = [(self.warmup_ns + nanoseconds(swap.at), swap.by_kind) for swap in self.scenario.swaps]
        return sorted(timed, key=lambda swap: swap[0])

    def calls_of(self, kind: str) -> list[str]:
        """The external calls that make up a kind of request."""
        return self.scenario.requests[kind].calls if kind in self.scenario.requests else [kind]

    def key_of(self, group: NodeGroup, key: str) -> str:
        """The setting that gives one group a key of `runtime` or `policies`."""
        within = key.removeprefix("runtime.") if key in ("runtime.nodes", "runtime.cores") else key
        return f'groups."{group.name}".{within}' if self.scenario.groups else key

    def group_of(self, node: int) -> NodeGroup:
        """Nodes are numbered group by group."""
        ends = list(accumulate(group.runtime.most_nodes for group in self.groups))
        return self.groups[bisect_right(ends, node)]

    def _window_ns(self) -> int:
        if self.scenario.window is None:
            round_ns = (digit * 10**power for power in count() for digit in (1, 2, 5))
            return next(length_ns for length_ns in round_ns if length_ns * USUAL_WINDOWS >= self.duration_ns)
        window_ns = nanoseconds(self.scenario.window)
        if window_ns * MAX_WINDOWS < self.duration_ns:
            raise InputError(f"window: a run may have at most {MAX_WINDOWS:,} windows; make it longer")
        return window_ns

    def check_can_stand_apart(self) -> None:
        """For a gateway and engines that are programs of their own."""
        if any(group.runtime.has_executors for group in self.groups):
            raise InputError("runtime: executors take their own clients, with no gateway; use `serve`")
        if any(group.mid_tier for group in self.groups):
            raise InputError(
                "runtime.mid_tier: its threads take their calls straight from a gateway; use `serve`"
            )
        if self.scenario.logbook is not None:
            raise InputError("logbook: each node of a shared log has a gateway of its own; use `serve`")

    def _node_changes(self) -> list[NodeChange]:
        faults, count = self.scenario.faults, sum(group.runtime.nodes for group in self.groups)
        has_engines = all(
            group.runtime.server == "engine" and not group.runtime.has_executors for group in self.groups
        )
        if faults and (count < 2 or self.scaled_groups or not has_engines or self.scenario.logbook):
            raise InputError(
                "faults: they need two nodes or more, each with an engine, and no scaler or logbook"
            )
        return node_changes(faults, count, self.warmup_ns)

    def _check_functions(self) -> None:
        functions = self.scenario.functions
        join_counts: dict[str, int | None] = {}
        for name, function in functions.items():
            with inside(f"functions.{name}"):
                if name in self.taped:
                    for callee in self.taped[name].calls:
                        if callee not in functions:
                            raise InputError(f"its recorded calls need the function {callee!r}")
                elif function.steps is None and function.handler is None:
                    hint = f"; {unknown('recorded function', name, self.tape.functions)}" if self.tape else ""
                    raise InputError(f"a function needs steps or a handler{hint}")
                if function.timeout is not None and nanoseconds(function.timeout) == 0:
                    raise InputError("timeout must be above 0; leave it out for none")
                for step in every_step(function.steps):
                    if step.call is not None and step.call not in functions:
                        raise unknown("function", step.call, functions)
                    if step.join is not None and join_counts.setdefault(step.join, step.count) != step.count:
                        raise InputError(f"the join {step.join!r} has another count elsewhere")
        for name, kind in self.scenario.requests.items():
            with inside(f"requests.{name}"):
                if name in functions:
                    raise InputError("a function has the same name")
                for callee in kind.calls:
                    if callee not in functions:
                        raise unknown("function", callee, functions)

    def _pool_bounds(self) -> dict[str, Workers | None]:
        bounds: dict[str, Workers | None] = dict.fromkeys(self.service_of.values())
        for name, service in self.scenario.services.items():
            if name not in bounds:
                raise InputError(f"services: {unknown('service', name, bounds)}")
            bounds[name] = None if service.workers is None else _as_bounds(service.workers)
        for name, function in self.scenario.functions.items():
            if function.workers is not None:
                owner = self.service_of[name]
                if bounds[owner] not in (None, _as_bounds(function.workers)):
                    raise InputError(
                        f"functions.{name}.workers: its service has other bounds; "
                        f"give them once, as services.{owner}.workers"
                    )
                bounds[owner] = _as_bounds(function.workers)
        return bounds

    def _group(self, name: str, group: Group, bounds: dict[str, Workers | None]) -> NodeGroup:
        for key in GATEWAY_KEYS:
            if key in group.runtime:
                raise InputError(f"groups.{name}.runtime.{key}: there is one gateway; set runtime.{key}")
        if group.policies.balancer is not None:
            raise InputError(f"groups.{name}.policies.balancer: there is one gateway; set policies.balancer")
        sizes = {key: size for key, size in (("nodes", group.nodes), ("cores", group.cores)) if size}
        runtime = resolve_runtime(self.scenario.runtime | group.runtime | sizes, f"groups.{name}.runtime")
        pools = {}
        for service in bounds if group.services is None else group.services:
            if service not in bounds:
                raise InputError(f"groups.{name}.services: {unknown('service', service, bounds)}")
            pools[service] = (
                EXECUTORS_POOL if runtime.has_executors else bounds[service] or _as_bounds(runtime.workers)
            )
        policies = {kind: self._policy(kind, group, runtime) for kind in ("concurrency", "ordering")}
        mid_tier = frozenset(self._mid_tier(runtime) & pools.keys())
        optional = {"placement": runtime.has_executors, "threading": mid_tier, "scaler": runtime.max_nodes}
        for kind, applies in optional.items():
            if applies:
                policies[kind] = self._policy(kind, group, runtime)
            elif getattr(group.policies, kind) is not None:
                raise InputError(f"groups.{name}.policies.{kind}: {NEEDS[kind]}")
        return NodeGroup(name, runtime, pools, policies, mid_tier)

    def _mid_tier(self, runtime: Runtime) -> set[str]:
        if runtime.mid_tier is True:
            return {self.service_of[function] for kind in self.mix for function in self.calls_of(kind)}
        for service in runtime.mid_tier or []:
            if service not in self.service_of.values():
                raise InputError(f"runtime.mid_tier: {unknown('service', service, self.service_of.values())}")
        return set(runtime.mid_tier or [])

    def _policy(self, kind: str, group: Group, runtime: Runtime) -> Any:
        chosen: Any = (OTHER_POLICIES | PRESET_POLICIES[runtime.preset])[kind]
        for given in (getattr(self.scenario.policies, kind), getattr(group.policies, kind)):
            if isinstance(given, dict) and "use" not in given:
                # Parameters alone go to the policy that is chosen already.
                chosen = (chosen if isinstance(chosen, dict) else {"use": chosen}) | given
            elif given is not None:
                chosen = given
        return chosen

    def _check_groups(self) -> None:
        for kind, need in NEEDS.items():
            is_used = any(kind in group.policies for group in self.groups)
            if getattr(self.scenario.policies, kind) is not None and not is_used:
                raise InputError(f"policies.{kind}: {need}")
        hosted = {service for group in self.groups for service in group.pools}
        for service in self.service_of.values():
            if service not in hosted:
                raise InputError(f"groups: none of them has the service {service!r}")
        if sum(group.runtime.most_nodes for group in self.groups) > MAX_NODES:
            raise InputError(f"groups: their nodes are over the limit of {MAX_NODES:,}")
        threads = sum(
            group.runtime.most_nodes * _first_threads(group.runtime, pool)
            for group in self.groups
            for pool in group.pools.values()
        )
        if threads > MAX_THREADS:
            raise InputError(f"the nodes would start with {threads:,} threads; the limit is {MAX_THREADS:,}")

    def _check_swaps(self) -> None:
        for index, swap in enumerate(self.scenario.swaps):
            if nanoseconds(swap.at) >= self.duration_ns:
                raise InputError(f"swaps[{index}].at: the run is over by then")
            for kind in swap.by_kind.keys() - self.policy_kinds:
                raise InputError(f"swaps[{index}].{kind}: this runtime has no {kind} policy")

    def _mix(self) -> dict[str, float]:
        """Each kind of request that arrives, with its share."""
        scenario = self.scenario
        weights: Mapping[str, float] = scenario.load.mix
        if scenario.load.arrivals in TAPED_ARRIVALS:
            if self.tape is None:
                raise InputError(f'load.arrivals: "{scenario.load.arrivals}" needs the tape of an import')
            weights = self.tape.mix if scenario.load.arrivals == "replayed" else weights
        with inside("load.mix"):
            if not weights:
                steps = [
                    step for function in scenario.functions.values() for step in every_step(function.steps)
                ]
                called = {step.call for step in steps} if len(scenario.functions) > 1 else set()
                entries = list(scenario.requests) or [
                    name for name in scenario.functions if name not in called
                ]
                if len(entries) != 1:
                    example = (entries or list(scenario.functions))[0]
                    raise InputError(f"say which requests arrive, such as mix = {{ {example} = 1 }}")
                weights = {entries[0]: 1}
            for kind in weights:
                if kind not in scenario.functions and kind not in scenario.requests:
                    raise unknown("function or request", kind, [*scenario.functions, *scenario.requests])
            cumulative_shares(list(weights.values()))
        total = sum(weights.values())
        return {kind: weight / total for kind, weight in weights.items() if weight}


def _first_threads(runtime: Runtime, pool: Workers) -> int:
    """Of one service on one node: its workers', and those of its own server if it has one."""
    workers = pool.min if runtime.threads == "per-worker" else min(pool.min, runtime.cores)
    return max(1, workers) + {"engine": 0, "rpc": runtime.io_threads, "proxy": runtime.cores}[runtime.server]


def _as_bounds(workers: int | Workers) -> Workers:
    return Workers(workers, workers) if isinstance(workers, int) else workers
