"""One simulated run: the slow-moving SimPy processes that conduct it, and its result."""

from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any

import simpy

from tailtwin.model.deployment import Deployment
from tailtwin.model.errors import InputError, unknown
from tailtwin.model.handlers import Handlers
from tailtwin.model.load import bursts
from tailtwin.model.recorder import Recorder
from tailtwin.model.result import Cpu, Result, ThreadingUse, version
from tailtwin.model.saturation import CHECKPOINTS, Sample, backlog_grows, backlog_limit, patience_ns
from tailtwin.model.series import Series
from tailtwin.model.units import MAX_RATE_RPS, SECOND, US
from tailtwin.policies.choosing import scenario_as_written
from tailtwin.sim import readings
from tailtwin.sim.clients import Answer
from tailtwin.sim.cluster import Cluster
from tailtwin.sim.deadlock import find_deadlock
from tailtwin.sim.environment import Environment
from tailtwin.sim.faults import inject_faults
from tailtwin.sim.scaling import Fleets

if TYPE_CHECKING:
    from tailtwin.model.recording import Recording, Rows

Process = Generator[simpy.Event, Any, None]


class Run:
    """Warms up, measures for the duration, stops the load, and lets what was measured finish.

    Every rate of the deployment is a number by now.
    """

    def __init__(
        self,
        deployment: Deployment,
        env: Environment,
        capacity_rps: float | None = None,
        recorder: Recorder | None = None,
    ) -> None:
        if env.now or env.kernel.peek() is not None:
            raise InputError("a simulation needs an environment of its own, which has not run yet")
        self.env = env
        self.scenario = deployment.scenario
        self._deployment = deployment
        self._capacity_rps = capacity_rps
        self._recorder = recorder
        self._final_recording: Recording | None = None  # It has the recorder's own tables.
        self._handlers = Handlers(deployment.scenario)
        self._cluster = Cluster(deployment, env, self._handlers, recorder)
        self._fleets = Fleets(deployment, self._cluster, env)
        if deployment.scenario.logbook is not None:
            from tailtwin.sim.log_world import SimulatedLog  # Other runs start sooner without it.

            self.log = SimulatedLog(deployment, env, self._handlers, self._cluster.scripts.inject)
        self._clients = self._cluster.clients
        self._series = self._clients.series = Series(deployment)
        self._clients.measure_from_ns = deployment.warmup_ns
        self._clients.end_ns = deployment.warmup_ns + deployment.duration_ns
        self._clients.max_backlog = backlog_limit(deployment)
        self._clients.on_refusals = self._on_refusals
        self._full, self._overwhelmed = env.event(), env.event()
        self._samples: list[Sample] = []
        self._rate_rps = self._burst_factor = 1.0
        self._progress: Callable[[float], object] = lambda share: None
        self._start_load()
        if deployment.node_changes:
            inject_faults(deployment, self._cluster, env)
        env.process(self._tick_balancer())
        env.process(self._follow_swaps())
        self._conductor = env.process(self._conduct())

    @property
    def in_flight(self) -> int:
        """The requests that have any call under way."""
        return self._cluster.backlog

    @property
    def nodes(self) -> list[Any]:
        """Each node's dispatcher, with its `view` and its own `concurrency` and `ordering` policies."""
        return list(self._cluster.dispatchers)

    @property
    def cpu_ns(self) -> float:
        """The CPU time that the nodes have used so far."""
        return self._fleets.cpu_ns() + (0 if self.scenario.logbook is None else self.log.cpu_ns())

    def set_rate(self, rate_rps: float) -> None:
        """Change the rate of an open load from now on."""
        if not self.scenario.load.rates:
            raise InputError(f'"{self.scenario.load.arrivals}" arrivals have no rate to set')
        if not 0 <= rate_rps <= MAX_RATE_RPS:
            raise InputError(f"the rate must be from 0 to {MAX_RATE_RPS:,.0f} a second, not {rate_rps}")
        self._rate_rps = rate_rps
        self._clients.set_rate(rate_rps * self._burst_factor)
        self._rate_changed_at = len(self._samples)

    def swap(self, **by_kind: Any) -> None:
        """Change policies on every node from now on, as in `swap(ordering="lifo")`. Queued calls stay."""
        for kind, chosen in by_kind.items():
            if kind not in self._deployment.policy_kinds:
                raise unknown("kind of policy", kind, self._deployment.policy_kinds)
            if kind == "scaler":
                self._fleets.swap(chosen)
            elif kind == "cut":
                self.log.cluster.set_cut_policy(chosen)
            else:
                self._cluster.swap(kind, chosen)
        if "balancer" in by_kind:
            self.env.process(self._tick_balancer())

    def on_answer(self, listener: Callable[[Answer], object]) -> None:
        """Have `listener` called as each request ends, those of the warm-up too."""
        self._clients.listen(listener)

    def run(self, progress: Callable[[float], object] | None = None) -> Result:
        """Run to the end, from wherever the environment has got to. `progress` is told the share done."""
        self._progress = progress or self._progress
        result: Result = self.env.run(until=self._conductor)
        return result

    def recording(self) -> "Recording":
        """What has been recorded so far."""
        from tailtwin.model.recording import assemble, tables_of  # Other runs start sooner without numpy.

        if self._recorder is None:
            raise InputError("nothing was recorded; make the simulation with record=True")
        if self._final_recording:
            return self._final_recording
        has_ended = self._conductor.triggered
        recording = assemble(self._deployment, self._recorder.one_in, *tables_of(self._recorder, has_ended))
        self._final_recording = recording if has_ended else None
        return recording

    def watch_cores(self, windows: list[tuple[int, int]]) -> "Rows":
        """Run past the last of these stretches, and return which thread had which core in them."""
        from tailtwin.model.recording import tables_of

        assert self._recorder is not None
        self._recorder.is_on = False
        for from_ns, to_ns in windows:
            # A slice is noted as it ends, so the last ones of a stretch come after it.
            for until_ns, is_within in ((from_ns, False), (2 * to_ns - from_ns, True)):
                self._recorder.takes_slices = is_within
                if until_ns > self.env.now:
                    self.env.run(until=until_ns)
        return tables_of(self._recorder, hand_over=True)[-1]

    def _conduct(self) -> Generator[simpy.Event, Any, Result]:
        env, clients, deployment = self.env, self._clients, self._deployment
        for checkpoint_ns in _checkpoints(0, deployment.warmup_ns, CHECKPOINTS // 8):
            yield env.timeout(checkpoint_ns - env.now) | self._full
            self._progress(env.now / clients.end_ns)
            if self._full.triggered:  # No steady state lies ahead, so there is none to warm up to.
                clients.measure_from_ns, clients.end_ns = env.now, env.now + deployment.duration_ns
                self._series.begin_at(env.now)
                break

        env.process(self._sample_cpu())
        cpu_before_ns, completed_before = self.cpu_ns, clients.completed
        for checkpoint_ns in _checkpoints(env.now, deployment.duration_ns, CHECKPOINTS):
            yield env.timeout(checkpoint_ns - env.now) | self._overwhelmed
            self._samples.append(Sample(clients.arrived, self.in_flight))
            self._progress(env.now / clients.end_ns)
            if self._overwhelmed.triggered:
                clients.end_ns = env.now
                break
        cpu_ns, completed = self.cpu_ns - cpu_before_ns, clients.completed - completed_before

        self._series.sample_cpu(env.now, cpu_before_ns + cpu_ns)

        saturated = bool(clients.refused) or backlog_grows(
            deployment, self._samples, self._rate_changed_at, self._rate_rps
        )
        if not saturated:
            settled = env.event()
            self._cluster.when_settled(lambda: settled.triggered or settled.succeed())
            yield settled | env.timeout(patience_ns(deployment))
            completed = readings.requests(self._cluster).completed
        return self._result(saturated, completed, cpu_ns)

    def _result(self, saturated: bool, completed: int, cpu_ns: float) -> Result:
        cluster, load = self._cluster, self.scenario.load
        requests = readings.requests(cluster)
        measured_ns = max(1, self._clients.end_ns - self._clients.measure_from_ns)
        deadlock = find_deadlock(cluster) if self.in_flight else None
        cores = sum(
            self._fleets.most_serving(group) * group.runtime.cores for group in self._deployment.groups
        )
        return Result(
            source="simulated",
            saturated=saturated or deadlock is not None,
            throughput_rps=completed * SECOND / measured_ns,
            requests=requests,
            calls=readings.calls(cluster),
            latency_us=readings.latency(cluster),
            percentiles_us=readings.percentiles(cluster),
            functions=readings.functions(cluster),
            request_kinds=readings.request_kinds(cluster),
            cpu=Cpu(cores, cpu_ns / measured_ns, cpu_ns / US / completed if completed else None),
            duration_s=measured_ns / SECOND,
            rate_rps=load.single_rate_rps,
            capacity_rps=self._capacity_rps,
            deadlock=deadlock,
            errors=self._handlers.errors,
            scaling=self._fleets.history,
            threading=ThreadingUse.summed([node.switching.use() for node in self.nodes if node.switching]),
            over_time=self._series.over_time(self._clients.end_ns),
            load_steps=self._series.load_steps(self._clients.end_ns),
            seed=self.scenario.seed,
            scenario=scenario_as_written(self.scenario),
            version=version(),
        )

    def _sample_cpu(self) -> Process:
        for edge_ns in self._series.edges_ns[:-1]:
            if edge_ns > self.env.now:
                yield self.env.timeout(edge_ns - self.env.now)
            self._series.sample_cpu(edge_ns, self.cpu_ns)

    def _on_refusals(self) -> None:
        if not self._full.triggered:
            self._full.succeed()
        if readings.refused(self._cluster) >= self._clients.max_backlog and not self._overwhelmed.triggered:
            self._overwhelmed.succeed()

    def _start_load(self) -> None:
        load = self.scenario.load
        self._rate_changed_at = 0
        if load.rates:
            self.set_rate(load.rates[0].amount)
        if load.arrivals == "stepped":
            self.env.process(self._follow_steps())
        if load.arrivals == "bursty":
            self.env.process(self._follow_bursts())

    def _follow_steps(self) -> Process:
        for start_ns, rate_rps in self.scenario.load.later_steps(self._deployment.warmup_ns):
            yield self.env.timeout(start_ns - self.env.now)
            if self.env.now < self._clients.end_ns:
                self.set_rate(rate_rps)

    def _follow_bursts(self) -> Process:
        for factor, length_ns in bursts(self.scenario.load.burst, self.scenario.seed):
            if self.env.now >= self._clients.end_ns:
                return
            self._burst_factor = factor
            self._clients.set_rate(self._rate_rps * self._burst_factor)
            yield self.env.timeout(length_ns)

    def _follow_swaps(self) -> Process:
        for due_ns, policies in self._deployment.swaps:
            yield self.env.timeout(due_ns - self.env.now)
            self.swap(**policies)

    def _tick_balancer(self) -> Process:
        balancer, interval_ns = self._cluster.router.balancer, self._cluster.balancer_interval_ns
        while interval_ns and balancer is self._cluster.router.balancer:
            self._cluster.tick_balancer()
            yield self.env.timeout(interval_ns)


def _checkpoints(start_ns: int, length_ns: int, count: int) -> list[int]:
    return [start_ns + length_ns * number // count for number in range(1, count + 1)] if length_ns else []
