"""One measured run: a live system of its own, the load generator, and the result."""

import asyncio
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from tailtwin.model.deployment import Deployment
from tailtwin.model.errors import EngineError, InputError, PolicyError
from tailtwin.model.result import Cpu, Measurement, Result, version
from tailtwin.model.saturation import CHECKPOINTS, backlog_grows, backlog_limit, patience_ns
from tailtwin.model.units import MS, SECOND, US
from tailtwin.policies.choosing import check_policies, scenario_as_written
from tailtwin.policies.deadlock import Waits, find_cycle
from tailtwin.real.blueprint import Blueprint
from tailtwin.real.channels import End, new_channel, shared_memory
from tailtwin.real.children import Child, Parent
from tailtwin.real.clients import Clients
from tailtwin.real.executor_front import new_front
from tailtwin.real.marks import MARKS_BYTES, Marker
from tailtwin.real.nodes import answer_parent
from tailtwin.real.status import Status
from tailtwin.real.swapping import Order

if TYPE_CHECKING:
    from tailtwin.model.recording import Recording

LEAD_NS = 20 * MS  # for the processes that have just started to fall quiet
GLANCE_NS = 250 * MS  # between looks at the run; each takes a core from it for a moment

Progress = Callable[[float], object]


class Run:
    """Warms up, measures for the duration, stops the load, and lets what was measured finish.

    Every rate of the deployment is a number by now.
    """

    def __init__(
        self,
        deployment: Deployment,
        capacity_rps: float | None = None,
        scale: float | None = None,
        record: bool = False,
    ) -> None:
        check_policies(deployment)
        self._deployment, self._capacity_rps, self._scale = deployment, capacity_rps, scale
        self._blueprint, self._swaps = Blueprint(deployment), deployment.swaps
        self.answers: list[tuple[int, int, int, int]] | None = None  # a list for the generator to fill
        self._records = record
        self._marker: Marker | None = None

    def run(self, progress: Progress | None = None) -> Result:
        blueprint = self._blueprint
        self._progress: Progress = progress or (lambda share: None)
        ours, theirs = zip(*[new_channel("ring") for _ in range(blueprint.front_threads)], strict=True)
        with ExitStack() as stack:
            if blueprint.deployment.scenario.logbook is not None:
                blueprint.scratch = stack.enter_context(TemporaryDirectory(prefix="tailtwin-"))
            with ExitStack() as handed_over:
                for end in theirs:
                    handed_over.callback(end.close)
                self._clients = Clients(self._deployment, ours, blueprint.epoch_ns)
                self._clients.answers = self.answers
                stack.callback(self._clients.close)
                if self._records:
                    stack.callback(os.close, marks_fd := shared_memory(MARKS_BYTES))
                    blueprint.marks = f"/proc/{os.getpid()}/fd/{marks_fd}"
                    self._marker = self._clients.marker = Marker(blueprint.marks, blueprint.epoch_ns)
                self._front = Child(
                    _run_front, blueprint, theirs, fds=[fd for end in theirs for fd in end.fds]
                )
            stack.callback(self._front.end)
            self._front.reply()
            generator = stack.enter_context(ThreadPoolExecutor(1))
            stack.callback(setattr, self._clients, "stopped", True)
            self._generator_clock = generator.submit(self._place_generator).result()
            self._start_ns = time.monotonic_ns() + LEAD_NS
            if self._deployment.node_changes:
                self._front.ask("inject_faults", self._start_ns)
            self._sending: Future[None] = generator.submit(
                self._clients.run, self._start_ns - blueprint.epoch_ns
            )
            result = self._conduct()
            self._front.ask("stop")
            return result

    def recording(self) -> "Recording":
        """Of a run that has ended."""
        from tailtwin.real.tracing import recording_of  # Other runs start sooner without numpy.

        if self._marker is None:
            raise InputError("nothing was recorded; make the run with record=True")
        return recording_of(self._deployment, self._marker, self._clients.start_ns)

    def _place_generator(self) -> int:
        os.sched_setaffinity(0, self._blueprint.io_cpus(0, 0))
        return time.pthread_getcpuclockid(threading.get_ident())

    def _conduct(self) -> Result:
        clients, deployment = self._clients, self._deployment
        self._wait_until(clients.measure_from_ns - LEAD_NS // 4)
        cpu_before_ns, from_ns = self._cpu_ns(), self._now_ns()
        clients.series.sample_cpu(from_ns, cpu_before_ns)
        sampled_ns = from_ns
        for edge_ns in clients.series.edges_ns:
            if edge_ns - sampled_ns >= GLANCE_NS or edge_ns == clients.end_ns:
                self._wait_until(edge_ns)
                cpu_ns, sampled_ns = self._cpu_ns(), self._now_ns()
                clients.series.sample_cpu(sampled_ns, cpu_ns)
        busy_cores = (cpu_ns - cpu_before_ns) / (sampled_ns - from_ns)

        saturated = bool(clients.refused) or self._backlog_grows()
        measured_ns = max(1, min(self._now_ns(), clients.end_ns) - clients.measure_from_ns)
        deadlock, looked_ns = self._deadlock() if saturated else None, self._now_ns()
        while not saturated and (
            not clients.has_sent_all or clients.backlog or not self._front.ask("is_idle")
        ):
            if self._now_ns() > looked_ns + GLANCE_NS:
                deadlock, looked_ns = self._deadlock(), self._now_ns()
            saturated = deadlock is not None or self._now_ns() > clients.end_ns + patience_ns(deployment)
            self._wait_until(self._now_ns() + LEAD_NS // 4)
        clients.stopped = True
        self._sending.result()
        return self._result(saturated, deadlock, measured_ns, busy_cores)

    def _deadlock(self) -> list[str] | None:
        """Nodes are not asked at one instant, and a handler may give up, so only waits that last count."""
        if self._blueprint.has_executors or not find_cycle(before := self._waits()):
            return None
        time.sleep(GLANCE_NS / SECOND)
        return find_cycle(
            {place: waits for place, waits in self._waits().items() if waits == before.get(place)}
        )

    def _waits(self) -> Waits:
        return {place: own for node in self._front.ask("ask_nodes", "waits") for place, own in node.items()}

    def _backlog_grows(self) -> bool:
        deployment, clients = self._deployment, self._clients
        steps = deployment.scenario.load.later_steps(deployment.warmup_ns)
        changed_ns, rate_rps = max((step for step in steps if step[0] < clients.end_ns), default=(0, 0))
        steady_from = max(0, changed_ns - deployment.warmup_ns) * CHECKPOINTS // deployment.duration_ns
        return backlog_grows(deployment, clients.backlog_samples(), steady_from, rate_rps)

    def _wait_until(self, until_ns: int) -> None:
        """Or until the run is overwhelmed."""
        while self._swaps and self._swaps[0][0] < until_ns:
            due_ns, policies = self._swaps.pop(0)
            self._wait_until(due_ns)
            self._front.ask("swap", Order(policies, "scheduled"))
        while (left_ns := until_ns - self._now_ns()) > 0:
            if self._clients.refused >= backlog_limit(self._deployment) and self._clients.offered:
                return
            time.sleep(min(left_ns, GLANCE_NS) / SECOND)
            if self._sending.done():
                self._sending.result()
            if self._front.process.poll() is not None:
                raise EngineError(f"the engine has ended, with status {self._front.process.poll()}")
            self._progress(min(1, max(0, self._now_ns() / self._clients.end_ns)))

    def _now_ns(self) -> int:
        return time.monotonic_ns() - self._start_ns

    def _cpu_ns(self) -> int:
        return self._front.ask("cpu_ns") + time.clock_gettime_ns(self._generator_clock)

    def _result(
        self, saturated: bool, deadlock: list[str] | None, measured_ns: int, busy_cores: float
    ) -> Result:
        status: Status = self._front.ask("status")
        for fault in [swap.reason for swap in status.swaps if swap.cause == "fault"] + status.faults:
            raise PolicyError(fault)
        clients: Any = self._clients
        scenario, requests = self._deployment.scenario, clients.tally.requests(clients.offered)
        completed = clients.completed_in_time if saturated else requests.completed
        cost_us = busy_cores * measured_ns / US / completed if completed else None
        emulated = self._deployment.groups[0].runtime.emulate_cores
        return Result(
            source="measured",
            saturated=saturated,
            throughput_rps=completed * SECOND / measured_ns,
            requests=requests,
            calls=status.calls,
            latency_us=clients.tally.latency(),
            percentiles_us=clients.tally.percentiles(),
            functions=status.functions,
            request_kinds=clients.tally.request_kinds(),
            cpu=Cpu(status.cores, busy_cores, cost_us),
            duration_s=measured_ns / SECOND,
            rate_rps=scenario.load.single_rate_rps,
            capacity_rps=self._capacity_rps,
            deadlock=deadlock,
            errors=status.errors,
            measurement=Measurement(clients.lateness.latency(), self._scale, status.lost_workers, emulated),
            threading=status.threading,
            over_time=clients.series.over_time(clients.measure_from_ns + measured_ns),
            load_steps=clients.series.load_steps(clients.measure_from_ns + measured_ns),
            seed=scenario.seed,
            scenario=scenario_as_written(scenario),
            version=version(),
        )


def _run_front(parent: Parent, blueprint: Blueprint, clients: list[End]) -> None:
    async def run() -> None:
        front = new_front(blueprint)
        await front.start(clients=clients)
        parent.reply()
        await answer_parent(parent, front)

    asyncio.new_event_loop().run_until_complete(run())
