"""Microbenchmarks of this host, turned into the operating system's costs in a platform.

A probe times a whole path, such as a message to a sleeper. What earlier probes have already priced is taken
off, so that the simulator, which adds the parts up again, counts nothing twice.
"""

import os
import re
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from tailtwin.model.units import MS, SECOND, US
from tailtwin.real.channels import new_channel, new_signal
from tailtwin.real.probes import Endpoint, interruptions_ns, yield_ns

MEDIA = ("ring", "pipe", "tcp")
LARGE_BYTES = (2048, 16384)
SHORT_IDLE_NS = 20 * US
WINDOW_IDLES_NS = (60 * US, 120 * US, 180 * US, 240 * US)  # among which a hypervisor stops polling
LONG_IDLES_NS = (300 * US, 1 * MS, 5 * MS, 15 * MS)
STALL_NS = 200 * US  # a wake-up this long is a stall, and no part of the mean
FREEZE_NS = 10 * MS  # the host was away; one such in so short a probe says nothing of how often
SHARES = (50, 75, 90, 97, 99, 99.5, 99.7, 99.8, 99.9, 99.95, 99.98)  # close where the few long ones begin
T = TypeVar("T")


class HostProbes:
    """Each round runs every probe for a moment, so that a host that changes speed weighs on all alike."""

    def __init__(self, cpus: list[int], effort: float) -> None:
        self._here, self._there = cpus[:2]
        self._probe_ns = round(100 * MS * effort)
        self._samples: dict[Any, list[Any]] = defaultdict(list)
        self._spun_ns = self._slept_ns = 0

    def run_round(self) -> None:
        with ThreadPoolExecutor(3) as self._threads:
            self._time_calls()
            self._time_wake_ups()
            self._time_sharing()
            self._time_migration()

    def speeds_ns(self) -> list[float]:
        """A hand-off between two cores, round by round."""
        return [float(np.median(rows[:, 1])) for rows in self._samples["pipe", SHORT_IDLE_NS]]

    def platform(self) -> dict[str, Any]:
        costs: dict[str, Any] = {medium: self._channel(medium) for medium in MEDIA}
        ring, pipe = costs["ring"], costs["pipe"]
        costs["epoll"] = self._median("pipe", "calls", 0)[1]
        ring["doorbell"] = self._median("bell")
        poll_ns = costs["poll"] = self._median("yield")
        switch_ns = costs["context_switch"] = self._median("yield to another") / 2 - poll_ns
        ring["receive"] = self._median("ring", "polled")[1] - ring["send"] - poll_ns / 2
        costs["mailbox"] = {key: ring[key] for key in ("send", "receive", "doorbell")}
        sending_ns = {"ring": ring["send"] + ring["doorbell"], "pipe": pipe["send"]}
        receiving_ns = {"ring": ring["receive"] + ring["doorbell"], "pipe": pipe["receive"] + costs["epoll"]}

        def beyond_channel_ns(probe: Any) -> float:
            return float(
                np.mean([self._mean(m, probe)[1] - sending_ns[m] - receiving_ns[m] for m in sending_ns])
            )

        block_ns = costs["block"] = self._block_ns(ring["send"] + switch_ns)
        moved_ns, stayed_ns = [self._hand_off_ns(block_ns, "moved", moved) for moved in (True, False)]
        costs["migration"] = moved_ns - stayed_ns
        costs["wake_local"] = beyond_channel_ns("same core") - switch_ns
        costs["wake_send"] = np.mean([self._mean(m, SHORT_IDLE_NS)[0] - sending_ns[m] for m in sending_ns])
        costs["wake_interrupt"] = beyond_channel_ns("busy core") - beyond_channel_ns("same core")
        fast_ns = costs["wake_fast"] = beyond_channel_ns(SHORT_IDLE_NS)
        slow_ns = [(idle_ns, beyond_channel_ns(idle_ns)) for idle_ns in LONG_IDLES_NS]
        costs["wake_slow"] = [(SHORT_IDLE_NS, beyond_channel_ns("short after long")), *slow_ns]
        polled_ns = [ns for ns in WINDOW_IDLES_NS if beyond_channel_ns(ns) < (fast_ns + slow_ns[0][1]) / 2]
        costs["halt_poll_max"] = max(polled_ns, default=0) + WINDOW_IDLES_NS[0] / 2
        costs["timer_overshoot"] = self._mean("timer") - fast_ns - costs["epoll"]
        after_timer_ns = self._median("loss to a timer") - self._median("timer on a busy core")
        costs["sleep"] = after_timer_ns - block_ns - switch_ns
        costs["tick"], costs["slice"] = self._median("turn", False), self._median("turn", True)
        return (
            {"linux": ".".join(re.findall(r"\d+", os.uname().release)[:2])}
            | _with_units(costs)
            | self._noise()
        )

    def _channel(self, medium: str) -> dict[str, float]:
        def both_ends_ns(size_bytes: int) -> float:
            return self._median(medium, "calls", size_bytes)[::2].sum()

        send_ns, _, receive_ns = self._median(medium, "calls", 0)
        small, large = LARGE_BYTES
        per_byte_ns = (both_ends_ns(large) - both_ends_ns(small)) / (large - small) / 2
        overflow_ns = (both_ends_ns(small) - both_ends_ns(0)) / 2 - small * per_byte_ns
        return {"send": send_ns, "receive": receive_ns, "per_kb": 1024 * per_byte_ns, "overflow": overflow_ns}

    def _block_ns(self, priced_ns: float) -> float:
        """An echo that preempts its pinger answers and goes back to sleep before the send returns."""
        sent_ns, heard_ns = self._all("ring", "same core").T
        after_ns = (sent_ns - heard_ns)[sent_ns > heard_ns]
        return max(0, float(np.median(after_ns)) - priced_ns) if len(after_ns) else 0

    def _hand_off_ns(self, block_ns: float, *key: Any) -> float:
        """Within one core. An echo that does not preempt its pinger also waits for that to go to sleep."""
        sent_ns, heard_ns = self._all(*key).T
        return float(np.median(heard_ns - block_ns * (sent_ns <= heard_ns)))

    def _noise(self) -> dict[str, Any]:
        interrupts_ns = self._all("interrupts")
        if interrupts_ns.sum() > self._spun_ns / 10:  # The long ones were the turns of another program.
            interrupts_ns = interrupts_ns[interrupts_ns < STALL_NS]
        interrupts_ns = interrupts_ns[interrupts_ns < FREEZE_NS]
        wakes_ns = np.concatenate([self._all(m, ns)[:, 1] for m in MEDIA[:2] for ns in LONG_IDLES_NS])
        stalls_ns = wakes_ns[(wakes_ns > STALL_NS) & (wakes_ns < FREEZE_NS)]
        return {
            "interrupts_per_second": round(len(interrupts_ns) * SECOND / self._spun_ns, 1),
            "interrupt": distribution_of(interrupts_ns),
            "stalls_per_second": round(len(stalls_ns) * SECOND / self._slept_ns, 2),
            "stall": distribution_of(stalls_ns),
        }

    def _time_calls(self) -> None:
        for medium in MEDIA:
            one, other = [Endpoint(end, "block") for end in new_channel(medium)]
            for size_bytes in (0, *LARGE_BYTES):
                self._keep(
                    (medium, "calls", size_bytes), self._on(self._here, one.costs_ns, other, 500, size_bytes)
                )
            if medium == "ring":
                self._keep(("bell",), self._on(self._here, one.bells_ns, 2000))
        self._keep(("yield",), self._on(self._here, yield_ns, 2000))

    def _time_wake_ups(self) -> None:
        self._ping(("ring", "polled"), self._gaps_ns(SHORT_IDLE_NS), waiting="poll")
        for medium in MEDIA[:2]:
            for idle_ns in (SHORT_IDLE_NS, *WINDOW_IDLES_NS):
                self._ping((medium, idle_ns), self._gaps_ns(idle_ns)[:400])
            for idle_ns in LONG_IDLES_NS:
                self._ping((medium, idle_ns), gaps_ns := self._gaps_ns(idle_ns))
                self._slept_ns += int(gaps_ns.sum())
            self._ping((medium, "short after long"), np.tile([LONG_IDLES_NS[0]] * 6 + [SHORT_IDLE_NS], 20))
            self._samples[medium, "short after long"][-1] = self._samples[medium, "short after long"][-1][
                6::7
            ]
            self._ping((medium, "same core"), self._gaps_ns(SHORT_IDLE_NS)[:1000], cpu=self._here)
            gaps_ns = self._gaps_ns(STALL_NS)
            victim = self._on(self._there, interruptions_ns, int(1.2 * gaps_ns.sum()))
            self._ping((medium, "busy core"), gaps_ns)
            victim.result()

    def _time_sharing(self) -> None:
        sleeper, gaps_ns = Endpoint(new_signal(), "block"), self._gaps_ns(STALL_NS)
        self._keep(("timer",), self._on(self._there, sleeper.sleeps_ns, self._gaps_ns(SHORT_IDLE_NS)[:1000]))
        victim = self._on(self._there, interruptions_ns, int(gaps_ns.sum()))
        self._keep(("timer on a busy core",), self._on(self._there, sleeper.sleeps_ns, gaps_ns))
        self._keep(("loss to a timer",), victim)
        for cpu in (self._here, self._there):  # In turn, so that another program has an idle core to take.
            self._keep(("interrupts",), self._on(cpu, interruptions_ns, 3 * self._probe_ns))
            self._spun_ns += 3 * self._probe_ns
        for yielder in [self._on(self._there, yield_ns, 10_000) for _ in range(2)]:
            self._keep(("yield to another",), yielder)
        for looks in (False, True):
            for rival in [self._on(self._there, interruptions_ns, 50 * MS, looks) for _ in range(2)]:
                self._samples["turn", looks].append(rival.result()[rival.result() > STALL_NS])

    def _time_migration(self) -> None:
        """A sleeper that last ran on the other core, or on this one, is woken on this one."""
        pinger, echo = [Endpoint(end, "block") for end in new_channel("ring")]
        thread_id: Future[int] = Future()
        turns, gap_ns = self._probe_ns // MS + 1, np.array([SHORT_IDLE_NS])

        def answer() -> None:
            thread_id.set_result(threading.get_native_id())
            echo.echo(4 * turns)

        def ping_on(cpu: int) -> Any:
            os.sched_setaffinity(thread_id.result(), {cpu})
            return pinger.pings_ns(gap_ns)

        def take_turns() -> None:
            for last in [self._here, self._there] * turns:
                ping_on(last)
                self._samples["moved", last != self._here].append(ping_on(self._here))

        for probe in [self._on(self._here, answer), self._on(self._here, take_turns)]:
            probe.result()

    def _ping(
        self, key: tuple[str, Any], gaps_ns: Any, waiting: str = "block", cpu: int | None = None
    ) -> None:
        near, far = new_channel(key[0])
        pinger, echo = Endpoint(near, "poll" if cpu is None else "block"), Endpoint(far, waiting)
        echoing = self._on(self._there if cpu is None else cpu, echo.echo, len(gaps_ns))
        self._keep(key, self._on(self._here, pinger.pings_ns, gaps_ns))
        echoing.result()

    def _gaps_ns(self, gap_ns: int) -> Any:
        return np.full(max(3, self._probe_ns // gap_ns), gap_ns)

    def _on(self, cpu: int, probe: Callable[..., T], *arguments: Any) -> Future[T]:
        def pinned() -> T:
            os.sched_setaffinity(0, {cpu})
            return probe(*arguments)

        return self._threads.submit(pinned)

    def _keep(self, key: tuple[Any, ...], probe: Future[Any]) -> None:
        self._samples[key].append(np.atleast_1d(probe.result()))

    def _all(self, *key: Any) -> Any:
        return np.concatenate(self._samples[key])

    def _median(self, *key: Any) -> Any:
        samples_ns = self._all(*key)
        return np.median(samples_ns, axis=0) if len(samples_ns) else 0

    def _mean(self, *key: Any) -> Any:
        """Without the slowest tenth, which met an interrupt or a stall: those have prices of their own."""
        samples_ns = np.sort(self._all(*key), axis=0)
        return samples_ns[: max(1, round(0.9 * len(samples_ns)))].mean(axis=0)


def _with_units(costs_ns: Any) -> Any:
    if isinstance(costs_ns, dict):
        return {key: _with_units(cost_ns) for key, cost_ns in costs_ns.items()}
    if isinstance(costs_ns, list | tuple):
        return list(map(_with_units, costs_ns))
    return f"{max(0, round(costs_ns))}ns"


def distribution_of(samples_ns: Any) -> str:
    if len(samples_ns) < 100:
        return f"empirical({', '.join(_with_units(sorted(samples_ns) or [0]))})"
    names = ["min", *[f"p{share}" for share in SHARES], "max"]
    points = zip(names, _with_units(list(np.percentile(samples_ns, [0, *SHARES, 100]))), strict=True)
    return f"empirical({', '.join(f'{name}={point}' for name, point in points)})"
