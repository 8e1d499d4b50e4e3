"""Builds the simulated world of one run, and owns it."""

from __future__ import annotations

from collections.abc import Callable

import cython
from cython.cimports.tailtwin.model.draws import FOR_PLATFORM, FOR_POLICIES, NEVER, derive, root_key
from cython.cimports.tailtwin.model.histogram import Histograms
from cython.cimports.tailtwin.model.memory import Arena, open_recycler
from cython.cimports.tailtwin.model.plan import Plan
from cython.cimports.tailtwin.model.program import Strand
from cython.cimports.tailtwin.model.recorder import Recorder
from cython.cimports.tailtwin.model.sampler import fill_sampler
from cython.cimports.tailtwin.policies.dispatcher import Dispatcher
from cython.cimports.tailtwin.policies.router import Router
from cython.cimports.tailtwin.policies.rules import Rules
from cython.cimports.tailtwin.sim.clients import Clients
from cython.cimports.tailtwin.sim.crew import Crew
from cython.cimports.tailtwin.sim.engine import watch_timers
from cython.cimports.tailtwin.sim.executors import seat_executors, swap_policy
from cython.cimports.tailtwin.sim.hardware import Domain, Tunables
from cython.cimports.tailtwin.sim.kernel import Kernel
from cython.cimports.tailtwin.sim.launcher import add_worker
from cython.cimports.tailtwin.sim.machines import fill_tunables, new_machine
from cython.cimports.tailtwin.sim.messages import Thread, Threads
from cython.cimports.tailtwin.sim.records import (
    Call,
    FunctionTally,
    Job,
    JoinCount,
    Node,
    Note,
    Request,
    Wiring,
    World,
)
from cython.cimports.tailtwin.sim.scripts import Scripts
from cython.cimports.tailtwin.sim.threads import deliver, start
from cython.cimports.tailtwin.sim.tracing import new_tracer
from cython.cimports.tailtwin.sim.wiring import price_languages, waiting_of, wire_clients, wire_group

from tailtwin.model.deployment import Deployment
from tailtwin.model.distributions import times
from tailtwin.model.handlers import Handlers
from tailtwin.model.units import nanoseconds
from tailtwin.policies.choosing import new_policy
from tailtwin.policies.core_table import CoreTable
from tailtwin.policies.scheduler import Scheduler, new_scheduler
from tailtwin.sim.environment import Environment


class Cluster:
    world: World
    tunables: Tunables

    def __init__(
        self, deployment: Deployment, env: Environment, handlers: Handlers, recorder: Recorder | None
    ) -> None:
        self.deployment = deployment
        self.arena = Arena()
        self.plan = Plan(deployment)
        self.scripts = Scripts(handlers, env)
        self.clients = Clients()
        self.dispatchers: list[Dispatcher] = []
        self.crews: list[Crew] = []
        self.schedulers: dict[int, list[Scheduler]] = {}
        policy_key = root_key(deployment.scenario.seed, FOR_POLICIES)
        self.router = Router(deployment, new_policy("balancer", deployment.balancer), policy_key)
        cython.cast(Kernel, env.kernel).owners.append(self)
        self.world.clock = cython.cast(Kernel, env.kernel).clock
        if recorder is not None:
            self.recorder = recorder
            self.world.tracer = new_tracer(self.arena, self.world.clock, self.recorder)
        self._open_world()

        is_local = deployment.scenario.load.generator == "local"
        gateway = deployment.runtime.gateway if len(self.router.view.nodes) == 1 else "remote"
        gateway = "local" if is_local and gateway == "remote" else gateway
        wire_clients(self.world, deployment.platform, deployment.runtime, is_local)
        for group in deployment.groups:
            rules, wiring = (
                Rules(deployment, group),
                wire_group(self.world, deployment.platform, group.runtime, gateway),
            )
            price_languages(self.world, wiring, deployment, group)
            for _ in range(group.runtime.most_nodes):
                if group.runtime.has_executors:
                    self._add_executors(rules, wiring)
                else:
                    self._add_node(rules, wiring)
        self._add_gateway(gateway)
        self.world.client.outside = not is_local
        shares_a_core = is_local and not deployment.groups[0].runtime.emulate_cores
        start(self.world.client, self.world.nodes.domains if shares_a_core else self._new_machine(-2, [1]))
        self.clients.open(self.world, self.plan, deployment.scenario)

    @property
    def backlog(self) -> int:
        """The requests that have any call under way."""
        return self.world.backlog

    @property
    def balancer_interval_ns(self) -> int | None:
        """How often `tick_balancer` is due."""
        return None if self.router.balancer.timer_ns == NEVER else self.router.balancer.period_ns

    def tick_balancer(self) -> None:
        self.router.balancer.tick(self.world.clock.now_ns)

    def swap(self, kind: str, chosen: object) -> None:
        now_ns = self.world.clock.now_ns
        if kind == "balancer":
            self.router.swap(new_policy(kind, chosen), now_ns)
            return
        for number in range(self.world.node_count):
            if number in self.schedulers:
                self._swap_executors(number, kind, chosen)
                continue
            if kind == "placement":
                continue
            dispatcher = cython.cast(Dispatcher, self.dispatchers[number])
            if getattr(dispatcher, kind) is None:
                continue
            dispatcher.swap(new_policy(kind, chosen), now_ns)
            dispatcher.wake_ns = now_ns  # so that an I/O thread carries out the orders that this leaves
            watch_timers(self.world.nodes + number)

    def when_settled(self, callback: Callable[[], object]) -> None:
        """Call back once no measured request is open."""
        self.on_settled = callback
        self.world.on_settled = cython.cast(cython.p_void, callback)
        if not self.world.tally.open:
            callback()

    def _open_world(self) -> int:
        world, arena = self.world, self.arena
        world.arena = cython.cast(cython.p_void, arena)
        world.router = cython.cast(cython.p_void, self.router)
        world.clients = cython.cast(cython.p_void, self.clients)
        world.scripts = cython.cast(cython.p_void, self.scripts)
        world.payloads = cython.cast(cython.p_void, self.scripts.payloads)
        world.functions = self.plan.functions
        world.client.world, world.handler_ns = world, nanoseconds(self.deployment.platform.handler)
        self.scripts.world = world
        fill_tunables(self.tunables, arena, self.deployment.platform)
        fill_sampler(world.worker_start, arena, times(self.deployment.platform.worker_start), 1)
        open_recycler(world.requests, arena, cython.sizeof(Request))
        open_recycler(world.joins, arena, cython.sizeof(JoinCount))
        open_recycler(world.calls, arena, cython.sizeof(Call))
        open_recycler(world.jobs, arena, cython.sizeof(Job))
        open_recycler(world.notes, arena, cython.sizeof(Note))
        open_recycler(world.strands, arena, cython.sizeof(Strand))
        nodes = arena.take(len(self.router.view.nodes) * cython.sizeof(Node))
        tallies = arena.take(len(self.plan.function_names) * cython.sizeof(FunctionTally))
        histograms = arena.take(len(self.plan.kind_names) * cython.sizeof(cython.p_void))
        world.nodes = cython.cast(cython.pointer[Node], nodes)
        world.tally.functions = cython.cast(cython.pointer[FunctionTally], tallies)
        world.tally.kind_latency = cython.cast(Histograms, histograms)
        return 0

    def _add_node(self, rules: Rules, wiring: Wiring) -> int:
        number = self.world.node_count
        runtime, chosen = rules.group.runtime, rules.group.policies
        key = derive(root_key(self.deployment.scenario.seed, FOR_POLICIES), NEVER + number)
        concurrency, ordering = [new_policy(kind, chosen[kind]) for kind in ("concurrency", "ordering")]
        dispatcher = Dispatcher(rules, concurrency, ordering, key)
        self.dispatchers.append(dispatcher)
        self.world.node_count += 1
        node = self.world.nodes + number
        node.dispatcher, node.wiring = cython.cast(cython.p_void, dispatcher), wiring
        node.alarm_ns, node.lock_free_ns = NEVER, -wiring.lock_ns
        node.launchers = cython.cast(
            Threads, self.arena.take(dispatcher.pools.count * cython.sizeof(cython.p_void))
        )

        # Pinning gives each I/O thread a core of its own, and the workers the rest.
        sizes = (
            [1] * runtime.io_threads + [runtime.cores - runtime.io_threads]
            if runtime.pin
            else [runtime.cores]
        )
        node.domains, node.domain_count = self._new_machine(number, sizes), len(sizes)
        node.worker_domain = node.domains + node.domain_count - 1
        node.io_thread_count = wiring.server_threads * dispatcher.pools.count or runtime.io_threads
        node.io_threads = self._new_threads(node.io_thread_count)
        for index in range(node.io_thread_count):
            thread = node.io_threads + index
            thread.node, thread.waiting, thread.spin_ns = node, wiring.waiting, wiring.spin_ns
            start(thread, node.domains + min(index, node.domain_count - 1))
        if rules.group.mid_tier:
            crew = Crew()
            self.crews.append(crew)
            crew.open(self.world, node, self.deployment.platform)
        for worker in range(
            sum([dispatcher.pools.records[pool].threads for pool in range(dispatcher.pools.count)])
        ):
            add_worker(self.world, node, worker)
        node.tick.route, node.tick.to = wiring.tick, node.io_threads
        node.tick.alarm.callback, node.tick.alarm.target = deliver, node.tick
        return watch_timers(node)

    def _swap_executors(self, number: int, kind: str, chosen: object) -> int:
        world, node = self.world, self.world.nodes + number
        for core in range(node.domain_count):
            swap_policy(node.io_threads + core, new_policy(kind, chosen))
        if world.client.outside:  # A generator on the node keeps the rings that it has.
            node.io_thread_count = self.schedulers[number][0].listeners
            if world.gateway_threads == node.io_threads:
                world.gateway_thread_count, world.next_gateway_thread = node.io_thread_count, 0
        return 0

    def _add_executors(self, rules: Rules, wiring: Wiring) -> int:
        number, runtime, seed = self.world.node_count, rules.group.runtime, self.deployment.scenario.seed
        table = CoreTable(runtime, len(rules.function_names))
        schedulers = [new_scheduler(rules, table, seed, number, core) for core in range(runtime.cores)]
        self.schedulers[number] = schedulers
        self.dispatchers.append(schedulers[0].dispatcher)
        self.world.node_count += 1
        node = self.world.nodes + number
        node.domains, node.domain_count = self._new_machine(number, [1] * runtime.cores), runtime.cores
        node.wiring, node.io_threads = wiring, self._new_threads(runtime.cores)
        return seat_executors(node, schedulers)

    def _add_gateway(self, place: str) -> int:
        world, node = self.world, self.world.nodes
        if place == "embedded":
            world.gateway_threads = node.front if node.front else node.io_threads
            world.gateway_thread_count = 1 if node.front else node.io_thread_count
            return 0
        count = world.gateway_thread_count = self.deployment.runtime.gateway_threads
        world.gateway_threads = self._new_threads(count)
        domain = node.domains if place == "local" else self._new_machine(-1, [count])
        for index in range(world.gateway_thread_count):
            thread = world.gateway_threads + index
            thread.waiting = waiting_of(self.deployment.runtime)
            thread.spin_ns = nanoseconds(self.deployment.runtime.spin)
            start(thread, domain)
        return 0

    def _new_machine(self, number: int, domain_sizes: list[int]) -> Domain:
        """Worker nodes count from 0. Only they have hyperthreads."""
        key = derive(root_key(self.deployment.scenario.seed, FOR_PLATFORM), number)
        key += cython.cast(cython.ulonglong, self.deployment.platform.noise_seed)
        hyperthreads = self.deployment.platform.hyperthreads and number >= 0
        domains = new_machine(self.arena, self.world.clock, self.tunables, key, domain_sizes, hyperthreads)
        domains.machine.number, domains.machine.tracer = number, self.world.tracer
        return domains

    def _new_threads(self, count: int) -> Thread:
        threads = cython.cast(cython.pointer[Thread], self.arena.take(count * cython.sizeof(Thread)))
        for index in range(count):
            threads[index].world = self.world
        return threads
