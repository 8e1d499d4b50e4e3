import math
from collections import deque
from statistics import fmean

from tailtwin.model.units import nanoseconds
from tailtwin.policies.parameters import period_ns, within
from tailtwin.policies.scaler import Fleet, Scaler

LEAST_STEP = 4  # It may add this many at a time, or double, whichever is more.


class Kubernetes(Scaler):
    """The Horizontal Pod Autoscaler, with a node for a pod: replicas x utilization / `target`, rounded up.

    It looks every `period`, at a figure that is renewed only every `resolution`. Utilization is a share of
    `request`, the cores that a pod asks for, so it can pass 1; by default that is all of a node's. A ratio
    within `tolerance` of 1 changes nothing. It shrinks only to the most that it wanted in `stabilization`.
    """

    def __init__(
        self,
        target: float = 0.8,
        request: float | None = None,
        tolerance: float = 0.1,
        period: str | float = "15s",
        resolution: str | float = "60s",
        stabilization: str | float = "300s",
    ) -> None:
        self.target = within("target", target, 0.01, 10)
        self.request = None if request is None else within("request", request, 0.001, 1024)
        self.tolerance = within("tolerance", tolerance, 0, 1)
        self.interval_ns = period_ns("period", period)
        self.resolution_ns, self.stabilization_ns = nanoseconds(resolution), nanoseconds(stabilization)
        self._busy_cores: list[float] = []  # of a pod, since the last scrape
        self._scraped_ns = 0
        self._metric: tuple[float, int] | None = None  # with the number of pods that it covers
        self._wishes: deque[tuple[int, int]] = deque()  # when, and for how many

    def replicas(self, fleet: Fleet, now_ns: int) -> int:
        current = fleet.serving + fleet.starting
        self._scrape(fleet, now_ns)
        self._wishes.append((now_ns, self._wish(current)))
        while self._wishes[0][0] < now_ns - self.stabilization_ns:
            self._wishes.popleft()
        if self._wishes[-1][1] > current:
            return min(self._wishes[-1][1], max(2 * current, current + LEAST_STEP))
        return min(current, max(wish for _, wish in self._wishes))

    def _scrape(self, fleet: Fleet, now_ns: int) -> None:
        self._busy_cores.append(fleet.utilization * fleet.cores)
        if now_ns - self._scraped_ns >= self.resolution_ns:
            self._metric = fmean(self._busy_cores) / (self.request or fleet.cores), fleet.serving
            self._busy_cores, self._scraped_ns = [], now_ns

    def _wish(self, current: int) -> int:
        if self._metric is None:
            return current
        utilization, measured = self._metric
        measured, growing = min(measured, current), utilization > self.target
        # A pod with no figure yet counts against the change: idle on the way up, full on the way down.
        assumed = 0 if growing else max(1, self.target)
        ratio = (utilization * measured + assumed * (current - measured)) / (current * self.target)
        if abs(ratio - 1) <= self.tolerance or (ratio > 1) != growing:
            return current
        return math.ceil(ratio * current)
