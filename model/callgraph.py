"""The call graph: whether recursion ends, and what one request asks of each function on average."""

from collections.abc import Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Any

from tailtwin.model.application import Function, Step
from tailtwin.model.distributions import counts, times
from tailtwin.model.errors import InputError

if TYPE_CHECKING:
    from tailtwin.model.tape import RecordedFunction

MAX_CALLS_PER_REQUEST = 1_000_000
MAX_STEPS_PER_REQUEST = 10_000_000
MAX_CYCLE_FUNCTIONS = 2_000  # unless their recursion dies out within `_MOST_GENERATIONS`
_FEW_FUNCTIONS = 100
_MOST_GENERATIONS = 20_000


def _rounds(step: Step) -> list[float]:
    """How often each of a step's bodies runs, on average, when the step does."""
    if step.choice is not None:
        total = sum(option.weight for option in step.choice)
        return [option.weight / total for option in step.choice]
    if step.repeat is not None:
        return [counts(step.repeat).mean]
    return [1 / (step.count or 1)] * len(step.bodies)


def _taken(steps: list[Step], often: float = 1) -> Iterator[tuple[Step, float]]:
    """Every step, with how often it runs on average."""
    for step in steps:
        yield step, often * step.chance
        for body, rounds in zip(step.bodies, _rounds(step), strict=True):
            yield from _taken(body, often * step.chance * rounds)


def _check_size(what: str, count: float, limit: int) -> None:
    if not count <= limit:
        raise InputError(f"functions: a request takes {count:.3g} {what} on average; the limit is {limit:,}")


class CallGraph:
    """Means over many requests, with no overheads, queueing or failures. Handlers count as doing nothing.

    `calls` has, by caller and callee, how many one call of the caller makes.
    """

    def __init__(
        self,
        functions: dict[str, Function],
        mix: list[tuple[list[str], float]],
        taped: "dict[str, RecordedFunction]",
    ) -> None:
        self._functions = functions
        self.calls: dict[str, dict[str, float]] = {}
        self.work_ns: dict[str, float] = {}  # of one call, its callees left out
        steps_of: dict[str, float] = {}
        for name, function in functions.items():
            taken = list(_taken([] if name in taped else function.steps or []))
            work_ns = sum(often * times(step.work).mean for step, often in taken if step.work is not None)
            steps_of[name] = sum(often for _, often in taken)
            callees: dict[str, float] = {}
            if name in taped:
                work_ns = taped[name].own_ns
                callees = {callee: calls for callee, (calls, _) in taped[name].calls.items()}
            self.work_ns[name] = function.scale * function.work_share * work_ns
            for step, often in taken:
                if step.call is not None and often:
                    callees[step.call] = callees.get(step.call, 0) + often
            self.calls[name] = callees

        cycles = self._callers_first()
        self.visits = dict.fromkeys(functions, 0.0)  # calls of each function per request
        for calls, share in mix:
            for name in calls:
                self.visits[name] += share
        for members in cycles:
            self._count_visits(members)
        self.calls_per_request = sum(self.visits.values())
        _check_size("calls", self.calls_per_request, MAX_CALLS_PER_REQUEST)
        _check_size(
            "steps", sum(self.visits[name] * steps_of[name] for name in functions), MAX_STEPS_PER_REQUEST
        )

        self.holding_ns = dict.fromkeys(functions, 0.0)  # a lower bound on how long a call keeps its worker
        for members in reversed(cycles):
            for name in members:
                if name in taped:
                    path = [
                        calls * self.holding_ns[callee] for callee, (_, calls) in taped[name].calls.items()
                    ]
                    own_ns = functions[name].scale * taped[name].path_ns + sum(path)
                else:
                    own_ns = self._latency_ns(functions[name].steps or [], functions[name].scale)
                self.holding_ns[name] = max(own_ns, self.work_ns[name])
        self.latency_ns = sum(share * max(self.holding_ns[name] for name in calls) for calls, share in mix)

    def digraph(self) -> Any:
        """For networkx, with `calls` on each edge."""
        import networkx as nx  # It takes longer to import than all the rest, so only recursion needs it.

        graph = nx.DiGraph()
        graph.add_nodes_from(self.calls)
        for caller, callees in self.calls.items():
            graph.add_edges_from((caller, callee, {"calls": calls}) for callee, calls in callees.items())
        return graph

    def _callers_first(self) -> list[list[str]]:
        """Functions that call each other are in one list."""
        with suppress(CycleError):
            return [[name] for name in TopologicalSorter(self.calls).static_order()][::-1]
        import networkx as nx

        condensed = nx.condensation(self.digraph())
        position = {name: index for index, name in enumerate(self.calls)}
        # Sorted, as the order of a set would change the rounding from one process to the next.
        return [
            sorted(condensed.nodes[index]["members"], key=position.__getitem__)
            for index in nx.topological_sort(condensed)
        ]

    def _count_visits(self, members: list[str]) -> None:
        """Settle the visits of functions that call each other, then pass them on to their other callees."""
        if len(members) > 1 or members[0] in self.calls[members[0]]:
            self._settle_recursion(members)
        within = set(members)
        for caller, callee, calls in self._edges_from(members):
            if callee not in within:
                self.visits[callee] += self.visits[caller] * calls

    def _edges_from(self, callers: list[str]) -> list[tuple[str, str, float]]:
        return [(caller, *edge) for caller in callers for edge in self.calls[caller].items()]

    def _settle_recursion(self, members: list[str]) -> None:
        import networkx as nx
        import numpy as np  # Most applications have no recursion, and start sooner without these.

        if len(members) > _FEW_FUNCTIONS and self._follow_generations(members):
            return
        if len(members) > MAX_CYCLE_FUNCTIONS:
            raise InputError(f"functions: over {MAX_CYCLE_FUNCTIONS:,} of them call each other in a cycle")
        calls = np.array([[self.calls[caller].get(callee, 0) for callee in members] for caller in members])
        # Each generation of calls must be smaller than the last.
        if np.abs(np.linalg.eigvals(calls)).max() > 1 - 1e-9:
            cycle = [caller for caller, _ in nx.find_cycle(self.digraph().subgraph(members), members[0])]
            raise InputError(
                f"functions.{cycle[0]}: the recursion {' -> '.join([*cycle, cycle[0]])} never ends; "
                "give one of its calls a chance below 1"
            )
        visits = np.linalg.solve(np.eye(len(members)) - calls.T, [self.visits[name] for name in members])
        self.visits.update(zip(members, visits.tolist(), strict=True))

    def _follow_generations(self, members: list[str]) -> bool:
        """Add up each generation of calls, if they die out. Production graphs have cycles of thousands."""
        import numpy as np
        from scipy.sparse import csr_array

        place = {name: at for at, name in enumerate(members)}
        edges = self._edges_from(members)
        means, *ends = zip(
            *[(mean, place[callee], place[name]) for name, callee, mean in edges if callee in place],
            strict=True,
        )
        calls = csr_array((means, ends), shape=(len(members), len(members)))
        # The second column starts everywhere, and so also finds a recursion that no request reaches.
        visits = generation = np.array([[self.visits[name], 1] for name in members])
        for _ in range(_MOST_GENERATIONS):
            visits = visits + (generation := calls @ generation)
            if not 1e-12 < generation.max() < 1e100:
                break
        if generation.max() > 1e-12:
            return False
        self.visits.update(zip(members, visits[:, 0].tolist(), strict=True))
        return True

    def _latency_ns(self, steps: list[Step], scale: float) -> float:
        total_ns = 0.0
        for step in steps:
            inner_ns = [self._latency_ns(body, scale) for body in step.bodies]
            own = step.work if step.work is not None else step.wait
            if own is not None:
                step_ns = scale * times(own).mean
            elif step.call is not None:
                step_ns = 0 if step.detach else self.holding_ns[step.call]
            elif step.parallel is not None:
                step_ns = max(inner_ns, default=0)
            elif step.together:
                step_ns = inner_ns[0] * min(1, _rounds(step)[0])
            else:
                step_ns = sum(
                    rounds * body_ns for rounds, body_ns in zip(_rounds(step), inner_ns, strict=True)
                )
            total_ns += step.chance * step_ns
        return total_ns
