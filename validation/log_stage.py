"""A simulated log under faults, with handlers that can be killed at any await and run twice at once."""

from collections.abc import Awaitable, Callable, Coroutine, Generator
from functools import partial
from random import Random
from typing import Any

import simpy

from tailtwin.logbook.errors import Aborted, LogError
from tailtwin.logbook.invocation import Invocation
from tailtwin.logbook.node import Builds
from tailtwin.logbook.workflow import Heritage
from tailtwin.model.context import CallFailed
from tailtwin.model.logbook import Logbook
from tailtwin.model.platform import resolve_platform
from tailtwin.model.schema import convert
from tailtwin.model.units import SECOND
from tailtwin.sim.environment import Environment
from tailtwin.sim.log_cluster import LogCluster
from tailtwin.sim.log_faults import Faults
from tailtwin.sim.log_hardware import Site
from tailtwin.sim.log_ports import Desk, Pending, SimulatedPort

PATIENCE_NS = 5 * SECOND
_PLATFORM = resolve_platform({})

Handler = Callable[[Any, bytes], Any]


class Violation(AssertionError):
    """The log, or a library, broke a promise."""


def require(promise: object, broken: str) -> None:
    if not promise:
        raise Violation(broken)


class Killed(BaseException):
    pass


class _Invocation(Invocation):
    stage: "Stage"

    def call_with(self, function: str, payload: bytes, heritage: Heritage) -> Awaitable[bytes]:
        return self.stage.call(function, payload, heritage)


class Stage:
    """`lifespan` says after how many awaits a new invocation dies, if ever. `ctx` is the `Invocation`."""

    def __init__(
        self,
        seed: int,
        settings: dict[str, Any],
        engines: int = 1,
        cut: Any = "adaptive",
        builds: Builds | None = None,
    ) -> None:
        self.env = Environment()
        self.random = Random(~seed)
        self.handlers: dict[str, Handler] = {}
        self.lifespan: Callable[[str], int | None] = lambda function: None
        self.twin_chance = 0.0  # that a workflow's call is delivered twice
        self.deaths = 0
        logbook = convert(settings, Logbook)
        self.cluster = LogCluster(
            Site(self.env, _PLATFORM, logbook.costs, seed), logbook, engines, cut, builds
        )
        self.desks = [Desk(self.cluster, process, self._rerun) for process in self.cluster.engines]
        self.cluster.open()
        self.faults = Faults(self.cluster)

    def sleep(self, time_ns: float) -> Pending:
        return Pending(self.env.timeout(time_ns))

    def port(self, engine: int | None = None) -> SimulatedPort:
        return SimulatedPort(self.random.choice(self.desks) if engine is None else self.desks[engine])

    def run(self, *works: Coroutine[Any, Any, Any]) -> list[Any]:
        """Run coroutines, which no fault kills, to their ends."""
        processes = [self.env.process(work.__await__()) for work in works]
        self.env.run(until=self.env.all_of(processes) | self.env.timeout(PATIENCE_NS))
        require(all(process.triggered for process in processes), "it came to a halt")
        return [process.value for process in processes]

    async def call(self, function: str, payload: bytes, heritage: Heritage) -> bytes:
        """On any engine. Raises `CallFailed`."""
        if heritage.workflow and self.random.random() < self.twin_chance:
            delay_ns = self.random.choice([0, 1e5, 1e6, 1e7, 1e8]) * self.random.random()
            self.cluster.site.after(delay_ns, partial(self._rerun, function, payload, heritage))
        output = await Pending(self._invoke(function, payload, heritage))
        if output is None:
            raise CallFailed(function, "failed")
        return output

    def _rerun(self, function: str, payload: bytes, heritage: Heritage) -> simpy.Event:
        return self.env.all_of([self._invoke(function, payload, heritage)])

    def _invoke(self, function: str, payload: bytes, heritage: Heritage) -> simpy.Event:
        desk, ended = self.random.choice(self.desks), self.env.event()
        port = SimulatedPort(desk)
        invocation = _Invocation(port, function, payload, heritage, "")
        invocation.stage = self

        async def live() -> None:
            output = None
            try:
                output = (
                    await _Mortal(
                        invocation.run(self.handlers[function], invocation), self.lifespan(function)
                    )
                    or b""
                )
            except Killed:
                self.deaths += 1
            except (LogError, CallFailed, Aborted):
                pass
            finally:
                ended.succeed(output)

        if desk.process.engine:
            desk.spawn(live())
        else:
            self.cluster.site.after(1e6, ended.succeed)
        return ended


class _Mortal:
    """Stops a coroutine dead at an await. What it had just asked for still happens."""

    def __init__(self, work: Coroutine[Any, Any, Any], awaits: int | None) -> None:
        self._work, self._awaits = work, awaits

    def __await__(self) -> Generator[Awaitable[Any], Any, Any]:
        value = None
        try:
            while True:
                event = self._work.send(value)
                if self._awaits is not None:
                    if not self._awaits:
                        raise Killed
                    self._awaits -= 1
                value = yield event
        except StopIteration as stop:
            return stop.value
        finally:
            self._work.close()
