"""A run over time: latency, requests in flight and CPU, window by window and for each step of the load.

A request's latency goes to the window in which it was due, so a spike shows where its cause was.
"""

from __future__ import annotations

from bisect import bisect_left
from itertools import accumulate, pairwise

import cython
from cython.cimports.tailtwin.model.draws import NEVER
from cython.cimports.tailtwin.model.histogram import Histogram, absorb, summarize
from cython.cimports.tailtwin.model.memory import Arena
from cython.cimports.tailtwin.model.series import Window

from tailtwin.model.deployment import Deployment
from tailtwin.model.result import OverTime, Period
from tailtwin.model.units import SECOND, nanoseconds

MOST_STEPS = 200  # A longer schedule is a recorded curve, which the windows show well enough.


class Series:
    """Tell it of every request, those of the warm-up too, and of the CPU time at each of `edges_ns`."""

    def __init__(self, deployment: Deployment) -> None:
        duration_ns, steps = deployment.duration_ns, deployment.scenario.load.steps
        starts_ns = accumulate([nanoseconds(step.duration) for step in steps[: len(steps) - 1]], initial=0)
        inner_ns = {start_ns for start_ns in starts_ns if start_ns < duration_ns}
        self.step_offsets_ns = sorted({*inner_ns, duration_ns}) if 0 < len(steps) <= MOST_STEPS else []
        regular_ns = range(0, duration_ns, deployment.window_ns)
        self.offsets_ns = sorted({*regular_ns, *self.step_offsets_ns, duration_ns})
        self.cpu_samples: list[tuple[int, float]] = []
        self.arena, self.count = Arena(), len(self.offsets_ns) + 1
        block = self.arena.take(self.count * cython.sizeof(Window))
        self.windows = self.latest = cython.cast(cython.pointer[Window], block)
        self.begin_at(deployment.warmup_ns)

    def begin_at(self, start_ns: int) -> None:
        """Move the start of the measured time, which has not come yet."""
        for index in range(self.count - 1):
            edge_ns = start_ns + self.offsets_ns[index]
            self.windows[index].end_ns = self.windows[index + 1].start_ns = edge_ns
        self.windows[self.count - 1].end_ns = NEVER

    @property
    def edges_ns(self) -> list[int]:
        return [self.windows[index].start_ns for index in range(1, self.count)]

    def sample_cpu(self, now_ns: int, cpu_ns: float) -> None:
        """The CPU time used so far. Between two samples it is taken to have been used evenly."""
        self.cpu_samples.append((now_ns, cpu_ns))

    def over_time(self, end_ns: int) -> OverTime:
        """`end_ns` is when the load stopped."""
        return OverTime.of(self._spans(self.offsets_ns, end_ns))

    def load_steps(self, end_ns: int) -> list[Period]:
        return self._spans(self.step_offsets_ns, end_ns)

    def _spans(self, offsets_ns: list[int], end_ns: int) -> list[Period]:
        """The windows, merged between each two of `offsets_ns`."""
        periods = []
        window, origin_ns = self.windows + 1, self.windows.end_ns
        in_flight = self.windows.offered - self.windows.ended
        for from_ns, to_ns in pairwise([min(origin_ns + offset_ns, end_ns) for offset_ns in offsets_ns]):
            if from_ns == to_ns:
                break
            first, offered, completed, in_flight_ns = window, 0, 0, 0.0
            while window.start_ns < to_ns:
                offered, completed = offered + window.offered, completed + window.completed
                in_flight_ns += float(in_flight) * (window.end_ns - window.start_ns) + window.in_flight_ns
                in_flight += window.offered - window.ended
                in_flight_ns -= float(in_flight) * max(0, window.end_ns - end_ns)
                window += 1
            latency = first.latency
            if window - first > 1:
                scratch = Arena()
                latency = cython.cast(cython.pointer[Histogram], scratch.take(cython.sizeof(Histogram)))
                for index in range(window - first):
                    if first[index].latency:
                        absorb(latency, first[index].latency)
            length_ns = float(to_ns - from_ns)
            cpu_ns = _cpu_ns(self.cpu_samples, to_ns) - _cpu_ns(self.cpu_samples, from_ns)
            periods.append(
                Period(
                    start_s=(from_ns - origin_ns) / SECOND,
                    duration_s=length_ns / SECOND,
                    offered_rps=round(offered / length_ns * SECOND, 3),
                    throughput_rps=round(completed / length_ns * SECOND, 3),
                    latency_us=summarize(latency),
                    in_flight=round(max(0.0, in_flight_ns) / length_ns, 4),
                    busy_cores=round(cpu_ns / length_ns, 4),
                )
            )
        return periods

    def _find(self, time_ns: int) -> Window:
        low, high = cython.cast(cython.int, 0), self.count - 1
        while low < high:
            middle = (low + high) // 2
            if time_ns < self.windows[middle].end_ns:
                high = middle
            else:
                low = middle + 1
        return self.windows + low

    def _open_histogram(self, window: Window) -> int:
        window.latency = cython.cast(cython.pointer[Histogram], self.arena.take(cython.sizeof(Histogram)))
        return 0


def _cpu_ns(samples: list[tuple[int, float]], time_ns: int) -> float:
    if not samples:
        return 0.0
    after = min(bisect_left(samples, (time_ns,)), len(samples) - 1)
    (from_ns, low_ns), (to_ns, high_ns) = samples[max(0, after - 1)], samples[after]
    if not from_ns < time_ns < to_ns:
        return high_ns
    return low_ns + (high_ns - low_ns) * (time_ns - from_ns) / (to_ns - from_ns)
