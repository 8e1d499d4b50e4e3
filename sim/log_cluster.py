"""The shared log's processes in the simulator, and a control plane that stands for ZooKeeper."""

import mmap
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from random import Random
from typing import Any, NoReturn

from tailtwin.logbook.cache import Cache
from tailtwin.logbook.database import Sqlite
from tailtwin.logbook.engine import Engine
from tailtwin.logbook.index import Index
from tailtwin.logbook.node import Builds, Node
from tailtwin.logbook.pacing import Pace
from tailtwin.logbook.soloist import EMBEDDED
from tailtwin.logbook.terms import Layout, Member, Term
from tailtwin.model.distributions import times
from tailtwin.model.errors import InputError
from tailtwin.model.logbook import Logbook
from tailtwin.model.sampler import Draws
from tailtwin.model.units import MS, size_bytes
from tailtwin.policies.choosing import new_policy
from tailtwin.sim.log_hardware import Machine, Site

CONTROLLERS = 2
CONTROL_LAG_NS = 2 * MS  # at most, for a write to the control plane or a notice from it


@dataclass(eq=False)
class Process:
    machine: Machine
    member: Member
    node: Node | None = None  # while it runs
    engine: Engine | None = None
    pace: Pace | None = None
    is_cut_off: bool = False  # from the control plane
    is_due: bool = False  # news from there is on its way


class LogCluster:
    """`on_start` and `on_stop` listeners hear of each process that has an engine."""

    def __init__(
        self, site: Site, settings: Logbook, engines: int, cut: Any, builds: Builds | None = None
    ) -> None:
        self.site, self.settings = site, settings
        self.database = Sqlite(sqlite3.connect(":memory:"))
        self.terms: list[Term] = []
        self.on_start: list[Callable[[Process], object]] = []
        self.on_stop: list[Callable[[Process], object]] = []
        self._cut, self._builds = cut, builds
        self._sessions: dict[Member, None] = {}  # oldest first
        self._incarnations = count(1)
        self._notice = Draws(times(settings.faults.notice))
        storage = (3 if engines > 1 else 0) if settings.storage_nodes is None else settings.storage_nodes
        if not storage and engines > 1:
            raise InputError("logbook.storage_nodes: with several worker nodes, the log needs at least 1")
        self.is_embedded = not storage
        self.layout = Layout(
            settings.logs,
            min(settings.replicas, storage),
            min(settings.metalog_replicas, settings.sequencers),
            settings.index_replicas,
        )
        sizes: Any = {
            "engine": engines,
            "storage": storage,
            "sequencer": settings.sequencers,
            "controller": CONTROLLERS,
        }
        members = [
            Member(f"{role}-{number:03}", 0, (role,)) for role in sizes for number in range(sizes[role])
        ]
        self.processes = []
        for member in members if storage else [EMBEDDED]:
            threads = site.costs.engine_threads if "engine" in member.roles else site.costs.threads
            self.processes.append(Process(Machine(site, member.name, threads), member))
        self.engines = self.processes[:engines]

    def open(self) -> None:
        """Start every process. Appends wait for the first term, which takes a few round trips."""
        for process in self.processes:
            self.start(process)

    def start(self, process: Process) -> None:
        machine, settings, memory = process.machine, self.settings, None
        if not self.is_embedded:
            process.member = Member(machine.name, next(self._incarnations), process.member.roles)
        if "engine" in process.member.roles:
            memory = (
                Index(partial(_grown, bytearray())),
                Cache(mmap.mmap(-1, max(1, size_bytes(settings.cache)))),
            )
        process.pace, install = Pace(self._new_policy(), _raise), partial(self._offer, process)
        node = Node(
            machine,
            process.member,
            settings,
            process.pace,
            lambda role: machine.disk,
            memory,
            install,
            self._builds,
        )
        process.node, process.engine, machine.receive = node, node.engine, node.receive
        if not self.is_embedded:
            self._join(process)
        for listener in self.on_start if process.engine else ():
            listener(process)

    def stop(self, process: Process, *, power: bool = False) -> None:
        process.machine.stop()
        if power:
            process.machine.disk.lose_power()
        had_engine = process.engine is not None
        process.node = process.engine = None
        self.site.after(self.site.draw(self._notice), partial(self._expire, process, process.member))
        for listener in self.on_stop if had_engine else ():
            listener(process)

    def cut_off(self, process: Process, is_cut_off: bool) -> None:
        """From the control plane. It goes on in the term that it knows, and may think that it still leads."""
        process.is_cut_off = is_cut_off
        if is_cut_off:
            self.site.after(self.site.draw(self._notice), partial(self._expire, process, process.member))
        else:
            self._join(process)

    def reconfigure(self, layout: Layout) -> None:
        self.layout = layout
        self._publish()

    def set_cut_policy(self, cut: Any) -> None:
        self._cut = cut
        for process in self.processes:
            if process.pace:
                process.pace.policy = self._new_policy()

    def _new_policy(self) -> Any:
        policy = new_policy("cut", self._cut)
        policy.random = Random(self.site.random.getrandbits(64))
        return policy

    def _join(self, process: Process) -> None:
        if process.node and not process.is_cut_off:
            self._sessions[process.member] = None
            self._publish()

    def _expire(self, process: Process, member: Member) -> None:
        if member in self._sessions and (process.is_cut_off or not process.node or process.member != member):
            del self._sessions[member]
            self._publish()

    def _offer(self, process: Process, term: Term) -> None:
        def install() -> None:
            if term.number == len(self.terms) + 1:
                self.terms.append(term)
                self._publish()

        if not process.is_cut_off:
            self.site.after(self._delay_ns(), install)

    def _delay_ns(self) -> float:
        return self.site.draw(self.site.network) + self.site.random.random() * (
            CONTROL_LAG_NS + self.site.jitter_ns
        )

    def _publish(self) -> None:
        for process in self.processes:
            if not process.is_due:
                process.is_due = True
                self.site.after(self._delay_ns(), partial(self._inform, process))

    def _inform(self, process: Process) -> None:
        process.is_due = False
        if process.node and not process.is_cut_off:
            if process.node.controller:
                process.node.controller.layout = self.layout
            process.node.learn_members(tuple(self._sessions))
            process.node.learn_terms(self.terms[len(process.node.terms) :])


def _grown(memory: bytearray, size_bytes: int) -> bytearray:
    memory.extend(bytes(size_bytes - len(memory)))
    return memory


def _raise(error: Exception) -> NoReturn:
    raise error
