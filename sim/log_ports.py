"""How simulated handlers, and each engine's janitor, reach the log."""

from collections.abc import Awaitable, Callable, Coroutine, Generator
from functools import partial
from itertools import count
from typing import Any, TypeVar

import simpy

from tailtwin.logbook.cache import Cache
from tailtwin.logbook.database import Database
from tailtwin.logbook.index import Index
from tailtwin.logbook.janitor import keep_house
from tailtwin.logbook.messages import Answer, Append, Failed, Request
from tailtwin.logbook.view import View
from tailtwin.logbook.workflow import Heritage
from tailtwin.model.distributions import times
from tailtwin.model.sampler import Draws
from tailtwin.model.units import nanoseconds
from tailtwin.sim.log_cluster import LogCluster, Process

T = TypeVar("T")
READS_BETWEEN_PAUSES = 64
_DOWN = Failed("the node's log engine is down")

Rerun = Callable[[str, bytes, Heritage], simpy.Event]  # Its value is `False` if the call was turned away.


class Pending:
    """A SimPy event, as a `Task` awaits it."""

    def __init__(self, event: simpy.Event) -> None:
        self.event = event

    def __await__(self) -> Generator[simpy.Event, Any, Any]:
        return (yield self.event)


class Task:
    """Runs a coroutine on the simulated clock, on no core. What it raises ends the run."""

    def __init__(self, work: Coroutine[Any, Any, Any], on_end: Callable[["Task"], object]) -> None:
        self._work: Coroutine[Any, Any, Any] | None = work
        self._on_end = on_end

    def resume(self, event: simpy.Event | None = None) -> None:
        while self._work is not None:
            try:
                event = self._work.send(event and event.value)
            except StopIteration:
                self._on_end(self)
                return
            assert event is not None
            if not event.processed:
                event.callbacks.append(self.resume)
                return

    def kill(self) -> None:
        work, self._work = self._work, None
        if work is not None:
            work.close()
            self._on_end(self)


class Desk:
    """Where a node's workers meet its engine, through all of that engine's lives."""

    def __init__(self, cluster: LogCluster, process: Process, rerun: Rerun) -> None:
        self.cluster, self.process, self.site = cluster, process, cluster.site
        self.queue_shards: dict[str, int] = {}
        self.workers_view, self.own_view = View(cluster.settings.aux), View(cluster.settings.aux)
        self.numbers = count()
        self.database_times = Draws(times(cluster.site.costs.database))
        self.tasks: dict[Task, None] = {}  # They die with the engine.
        self._rerun = rerun
        self._unanswered: dict[simpy.Event, None] = {}
        cluster.on_start.append(self._on_start)
        cluster.on_stop.append(self._on_stop)

    def ask(self, request: Request) -> simpy.Event:
        site, engine, answer = self.site, self.process.engine, self.site.env.event()
        if engine is None:
            return site.env.timeout(nanoseconds(self.cluster.settings.repair), _DOWN)
        self._unanswered[answer] = None
        size_bytes = len(request.data) if isinstance(request, Append) else 0
        serve = partial(engine.serve, request, partial(self._answer, answer))
        self.process.machine.take(site.local_ns + site.copy_ns_per_byte * size_bytes, serve)
        return answer

    def spawn(self, work: Coroutine[Any, Any, None]) -> Task:
        task = Task(work, self.tasks.pop)
        self.tasks[task] = None
        task.resume()
        return task

    async def rerun(self, function: str, payload: bytes, heritage: Heritage) -> bool:
        return await Pending(self._rerun(function, payload, heritage)) is not False

    def _answer(self, event: simpy.Event, answer: Answer) -> None:
        del self._unanswered[event]
        event.succeed(answer)

    def _on_start(self, process: Process) -> None:
        if process is self.process and process.engine:
            self._show(process.engine.index, process.engine.cache)
            self.spawn(keep_house(process.engine, SimulatedPort(self, is_within=True), self))

    def _on_stop(self, process: Process) -> None:
        if process is self.process:
            self._show(None, None)
            for task in list(self.tasks):
                task.kill()
            for event in list(self._unanswered):
                self._answer(event, _DOWN)

    def _show(self, index: Index | None, cache: Cache | None) -> None:
        self.own_view.index, self.own_view.cache = index, cache
        if self.cluster.settings.direct_reads:
            self.workers_view.index, self.workers_view.cache = index, cache


class SimulatedPort:
    """A `logbook.port.Port`. `awaitable` wraps a SimPy event, and `work` uses the caller's core."""

    def __init__(
        self,
        desk: Desk,
        awaitable: Callable[[simpy.Event], Awaitable[Any]] = Pending,
        work: Callable[[int], Awaitable[Any]] | None = None,
        is_within: bool = False,
    ) -> None:
        self.settings = desk.cluster.settings
        self.queue_shards = desk.queue_shards
        self.view = desk.own_view if is_within else desk.workers_view
        self._desk, self._awaitable, self._work = desk, awaitable, work
        self._reads = 0

    @property
    def wall_ns(self) -> int:
        return self._desk.site.env.now

    def unique(self) -> str:
        return f"{self._desk.process.machine.name}/{next(self._desk.numbers)}"

    def ask(self, request: Request) -> Awaitable[Answer]:
        return self._awaitable(self._desk.ask(request))

    def share_aux(self) -> None:
        if engine := self._desk.process.engine:
            for (seqnum, name), aux in self.view.unsent_aux.items():
                engine.cache.put(seqnum, name, aux)
        self.view.unsent_aux.clear()

    def after_direct_read(self) -> Awaitable[object] | None:
        self._reads += 1
        cost_ns = nanoseconds(self._desk.site.costs.direct_read)
        if self._reads % READS_BETWEEN_PAUSES == 0:
            return self.sleep(max(1, cost_ns) * (1 if self._work else READS_BETWEEN_PAUSES))
        return self._work(cost_ns) if self._work and cost_ns else None

    def sleep(self, time_ns: int) -> Awaitable[object]:
        return self._awaitable(self._desk.site.env.timeout(time_ns))

    async def use_database(self, action: Callable[[Database], T]) -> T:
        """It takes effect somewhere between the request and the answer."""
        time_ns = self._desk.site.draw(self._desk.database_times)
        await self.sleep(time_ns // 2)
        result = action(self._desk.cluster.database)
        await self.sleep(time_ns - time_ns // 2)
        return result
