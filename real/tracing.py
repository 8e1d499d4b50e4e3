"""Turns the marks of a live run into the recording that the simulator would give.

Between two marks of a call lies a hop. The thread that made the second knows from the kernel how its last
wait went, and that divides the hop: while it was busy with others, the call queued; then it woke, and waited
for a core; the rest is the channel's. Loopback is a channel too, so no time is the network's.
"""

import numpy as np

from tailtwin.model.deployment import Deployment
from tailtwin.model.recording import (
    ABSENT,
    AT_ENGINE,
    LEG,
    OUTCOMES,
    REQUEST,
    ROLES,
    SLICE,
    STAGES,
    Leg,
    Recording,
    Rows,
    assemble,
)
from tailtwin.real.marks import Marker
from tailtwin.real.marks import MarkKind as Kind

_OWN = ("request", "key", "related", "kind", "at_ns", "since_ns", "subject", "place", "outcome", "detached")
_OF_WAIT = ("idle_ns", "woke_ns", "slept", "run_queue_ns", "busy_ns")
MARK = np.dtype([(name, np.int64) for name in _OWN + _OF_WAIT])

_OF_JOBS = (Kind.STARTED, Kind.FINISHED, Kind.RAN, Kind.WOKEN)
_VERDICTS = (Kind.RETRIED, Kind.DECIDED)


def recording_of(deployment: Deployment, marker: Marker, start_ns: int) -> Recording:
    """`start_ns` is when the run began, on the marks' clock."""
    contents, one_in = marker.contents()
    marks = np.frombuffer(contents, MARK)
    for column in ("at_ns", "since_ns", "idle_ns", "woke_ns"):
        marks[column] -= start_ns
    requests = _of(marks, Kind.SETTLED)
    attempts = _Attempts(marks)
    runs, sleeps = attempts.of_jobs(_of(marks, Kind.RAN)), attempts.of_jobs(_of(marks, Kind.WOKEN))
    return assemble(
        deployment,
        one_in,
        _table(REQUEST, *(requests[name] for name in ("request", "subject", "outcome", "since_ns", "at_ns"))),
        attempts.rows[attempts.rows["completed_ns"] != ABSENT],
        np.concatenate([_ways(attempts, marks), _runs(*runs), _sleeps(*sleeps)]),
        _slices(attempts, *runs),
    )


class _Attempts:
    """Numbers the attempts. Those at one call follow each other, and a retry's verdict parts them."""

    def __init__(self, marks: Rows) -> None:
        calls = marks[~np.isin(marks["kind"], (*_OF_JOBS, Kind.SETTLED))]
        self.marks = calls = calls[np.lexsort((calls["at_ns"], calls["key"]))]
        opens_call = _changes(calls["key"])
        self.ids = ids = np.cumsum(opens_call | np.roll(calls["kind"] == Kind.RETRIED, 1))
        first = np.maximum.accumulate(np.where(opens_call, np.arange(len(calls)), 0))

        dispatched = np.flatnonzero(calls["kind"] == Kind.DISPATCHED)
        dispatched = dispatched[np.argsort(calls["related"][dispatched])]
        self._jobs, self._job_ids = calls["related"][dispatched], ids[dispatched]

        self.rows = rows = np.full(ids.max(initial=0), ABSENT, AT_ENGINE)
        rows["id"] = np.arange(1, len(rows) + 1)
        rows["thread"][self._job_ids - 1] = calls["subject"][dispatched]
        rows["dispatched_ns"][self._job_ids - 1] = calls["at_ns"][dispatched]
        closing = np.isin(calls["kind"], _VERDICTS)
        verdicts, sends, closed = calls[closing], calls[first[closing]], ids[closing] - 1
        columns = {"function": "subject", "node": "place", "received_ns": "since_ns", "completed_ns": "at_ns"}
        for column, name in (columns | {"request": "request", "outcome": "outcome"}).items():
            rows[column][closed] = verdicts[name]
        rows["retry"][closed], rows["detached"][closed] = (ids - ids[first])[closing], sends["detached"]
        is_clients = (sends["kind"] == Kind.SENT) & (sends["related"] == 0)
        rows["parent"][closed] = np.where(is_clients, 0, self._ids_of(sends["related"]))

    def of_jobs(self, marks: Rows) -> tuple[Rows, Rows]:
        """Those of a worker's marks whose attempts are known, and the attempt of each."""
        ids = self._ids_of(marks["key"])
        return marks[ids != ABSENT], ids[ids != ABSENT]

    def _ids_of(self, jobs: Rows) -> Rows:
        places = np.searchsorted(self._jobs, jobs)
        return np.where(np.isin(jobs, self._jobs), np.append(self._job_ids, ABSENT)[places], ABSENT)


def _ways(attempts: _Attempts, marks: Rows) -> Rows:
    """The inbound and the outbound legs."""
    ends, end_ids = attempts.of_jobs(_of(marks, Kind.STARTED, Kind.FINISHED))
    in_time = ends["at_ns"] <= attempts.rows["completed_ns"][end_ids - 1]
    path, ids = np.concatenate([attempts.marks, ends[in_time]]), np.append(attempts.ids, end_ids[in_time])
    order = np.lexsort((path["at_ns"], ids))
    path, ids = path[order], ids[order]
    kinds, kinds_before = path["kind"], np.roll(path["kind"], 1)
    from_ns = np.where(kinds == Kind.SENT, path["since_ns"], np.roll(path["at_ns"], 1))
    is_verdict = np.isin(kinds, _VERDICTS)
    was_given_up = is_verdict & (kinds_before == Kind.STARTED)
    # A worker in a sandbox or another language marks nothing, so all its time counts as work.
    was_unseen = (
        is_verdict & (kinds_before == Kind.DISPATCHED) & (path["outcome"] != OUTCOMES.index("timed out"))
    )
    was_unstarted = is_verdict & ~was_given_up & ~was_unseen & (kinds_before != Kind.FINISHED)
    unseen_ns = _stages(work=(path["at_ns"] - from_ns)[was_unseen])
    legs = [_legs(path[was_unseen], ids[was_unseen], Leg.RUN, from_ns[was_unseen], unseen_ns)]
    from_ns = np.where(was_given_up | was_unseen, path["at_ns"], from_ns)

    stages_ns = _hops(from_ns, path)
    queued = was_unstarted | np.isin(kinds, (Kind.FORWARDED, Kind.DISPATCHED))
    backoff_ns = np.where(kinds_before == Kind.RETRIED, np.maximum(path["since_ns"] - from_ns, 0), 0)
    stages_ns[queued] = _stages(queue=path["at_ns"] - from_ns - backoff_ns, wait=backoff_ns)[queued]

    inbound = (kinds <= Kind.STARTED) | was_unstarted
    outbound = kinds > Kind.FINISHED
    for kind, chosen in ((Leg.INBOUND, inbound), (Leg.OUTBOUND, outbound)):
        hops = np.flatnonzero(chosen)
        starts = np.flatnonzero(_changes(ids[hops]))
        firsts, totals_ns = hops[starts], np.add.reduceat(stages_ns[hops], starts)
        legs.append(_legs(path[firsts], ids[firsts], kind, from_ns[firsts], totals_ns))
        from_ns[was_unstarted], stages_ns[was_unstarted] = path["at_ns"][was_unstarted], 0
    return np.concatenate(legs)


def _runs(marks: Rows, ids: Rows) -> Rows:
    length_ns = marks["at_ns"] - marks["since_ns"]
    lost_ns = np.clip(marks["subject"], 0, length_ns)
    return _legs(marks, ids, Leg.RUN, marks["since_ns"], _stages(work=length_ns - lost_ns, run_queue=lost_ns))


def _sleeps(marks: Rows, ids: Rows) -> Rows:
    wait_ns = np.minimum(marks["subject"], marks["at_ns"] - marks["since_ns"])
    stages_ns = _stages(wait=wait_ns) + _hops(marks["since_ns"] + wait_ns, marks)
    return _legs(marks, ids, Leg.SLEEP, marks["since_ns"], stages_ns)


def _slices(attempts: _Attempts, runs: Rows, ids: Rows) -> Rows:
    node, thread = attempts.rows["node"][ids - 1], attempts.rows["thread"][ids - 1]
    role = ROLES.index("worker")
    return _table(
        SLICE, np.full(len(runs), ABSENT), node, runs["place"], thread, role, runs["since_ns"], runs["at_ns"]
    )


def _hops(from_ns: Rows, marks: Rows) -> Rows:
    to_ns = marks["at_ns"]
    idle_ns, woke_ns = np.clip(marks["idle_ns"], from_ns, to_ns), np.clip(marks["woke_ns"], from_ns, to_ns)
    queue_ns = idle_ns - from_ns + np.minimum(marks["busy_ns"], to_ns - woke_ns)
    run_queue_ns = np.minimum(marks["run_queue_ns"], woke_ns - idle_ns)
    wake_up_ns = (woke_ns - idle_ns - run_queue_ns) * marks["slept"]
    channel_ns = to_ns - from_ns - queue_ns - run_queue_ns - wake_up_ns
    return _stages(queue=queue_ns, run_queue=run_queue_ns, wake_up=wake_up_ns, channel=channel_ns)


def _stages(**times_ns: Rows) -> Rows:
    return np.stack(np.broadcast_arrays(*(times_ns.get(stage, 0) for stage in STAGES)), axis=1)


def _legs(marks: Rows, ids: Rows, kind: Leg, from_ns: Rows, stages_ns: Rows) -> Rows:
    return _table(LEG, marks["request"], ids, kind, from_ns, from_ns + stages_ns.sum(axis=1), stages_ns)


def _table(layout: np.dtype, first: Rows, *others: Rows | int) -> Rows:
    rows = np.empty(len(first), layout)
    for name, column in zip(layout.names or (), (first, *others), strict=True):
        rows[name] = column
    return rows


def _of(marks: Rows, *kinds: Kind) -> Rows:
    return marks[np.isin(marks["kind"], kinds)]


def _changes(values: Rows) -> Rows:
    return np.append(True, values[1:] != values[:-1])[: len(values)]
