"""One recorded call of a function: how long it took, and what it was doing when."""

from bisect import bisect_left, bisect_right
from itertools import accumulate
from typing import Literal, NamedTuple

from tailtwin.traces.findings import Repair, Repairs


class Label(NamedTuple):
    """Activities with one label, in different calls, are taken for the same step."""

    verb: Literal["call", "detach", "wait", "work"]
    name: str  # the callee, or the operation that was waited for


class Activity(NamedTuple):
    start_ns: int
    end_ns: int
    label: Label
    callee_ns: int = 0  # of a call; the rest of the activity is time on the way there and back

    @property
    def own_ns(self) -> int:
        return max(self.end_ns - self.start_ns - self.callee_ns, 0)


class Timeline(NamedTuple):
    """Activities are in order of their starts. The time that they leave is the function's own."""

    start_ns: int
    end_ns: int
    activities: list[Activity]


class Client(NamedTuple):
    """An outermost client span, and the calls that were made inside it."""

    wait: Activity
    calls: list[Activity]


class Pieces:
    """The spans of one call, sorted by what they mean. Other inner spans are own time, and leave no mark."""

    def __init__(self, duration_ns: int) -> None:
        self.duration_ns = duration_ns
        self.clients: list[Client] = []
        self.calls: list[Activity] = []  # with no client span around them
        self.detached: list[Activity] = []
        self.leaves: list[tuple[int, int]] = []  # the start and end of each childless inner span

    def timeline(self, repairs: Repairs) -> Timeline:
        activities = self._calls_not_adopted(repairs)
        for client in self.clients:
            activities += _hops(client) if client.calls else [client.wait]
        activities.sort()
        if self.leaves and activities:
            activities += _work_beside(activities, self.leaves)
        return Timeline(0, self.duration_ns, sorted(activities + self.detached))

    def _calls_not_adopted(self, repairs: Repairs) -> list[Activity]:
        """Some tracers record a call beside its client span, not under it."""
        childless = sorted(client for client in self.clients if not client.calls) if self.calls else []
        starts_ns = [client.wait.start_ns for client in childless]
        left = []
        for call in self.calls:
            latest = bisect_right(starts_ns, call.start_ns) - 1
            if latest >= 0 and call.end_ns <= childless[latest].wait.end_ns:
                childless[latest].calls.append(call)
                repairs[Repair.ADOPTED_CALL] += 1
            else:
                left.append(call)
        return left


def _hops(client: Client) -> list[Activity]:
    """Stretch the calls over their client span: what they leave of it is time in the network."""
    hops: list[Activity] = []
    covered_ns, last_end_ns = client.wait.start_ns, max(call.end_ns for call in client.calls)
    for start_ns, end_ns, label, callee_ns in sorted(client.calls):
        stretched_end_ns = client.wait.end_ns if end_ns == last_end_ns else end_ns
        hops.append(Activity(min(start_ns, covered_ns), stretched_end_ns, label, callee_ns))
        covered_ns = max(covered_ns, end_ns)
    return hops


def _work_beside(activities: list[Activity], leaves: list[tuple[int, int]]) -> list[Activity]:
    """The inner spans that ran beside an activity. One that covers an activity is only a wrapper of it."""
    starts_ns = [activity.start_ns for activity in activities]
    latest_end_ns = list(accumulate((activity.end_ns for activity in activities), max))
    earliest_end_ns = list(accumulate((activity.end_ns for activity in reversed(activities)), min))[::-1]
    work: list[Activity] = []
    for start_ns, end_ns in sorted(leaves):
        first_inside, first_after = bisect_left(starts_ns, start_ns), bisect_left(starts_ns, end_ns)
        overlaps = first_after > 0 and latest_end_ns[first_after - 1] > start_ns
        covers = first_inside < first_after and earliest_end_ns[first_inside] <= end_ns
        if overlaps and not covers:
            # A call has one thread, so work that overlaps other work counts once.
            if work and start_ns < work[-1].end_ns:
                work[-1] = work[-1]._replace(end_ns=max(end_ns, work[-1].end_ns))
            else:
                work.append(Activity(start_ns, end_ns, Label("work", "")))
    return work
