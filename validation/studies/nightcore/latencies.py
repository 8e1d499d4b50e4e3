"""Nightcore's own latencies: on one node, where half of the runs were fitted, and on up to eight."""

from collections.abc import Iterator
from statistics import median

from msgspec.structs import replace

from tailtwin.model.result import Result
from tailtwin.validation.bench import Bench
from tailtwin.validation.claims import Claim, Point, close_to
from tailtwin.validation.headroom import run_at
from tailtwin.validation.studies.nightcore.measured import FITTED, HELD_OUT, RUNS, Measured

INTERNAL_PERCENT = {"social-write": 66.7, "social-mixed": 62.3, "movie": 69.2, "hotel": 79.2, "hipster": 85.1}
SERVERS = (1, 2, 4, 8)
# By workload and rate for each server: the median on each number of servers, then the p99, in ms.
TABLE_4 = {
    ("social-mixed", 2000): ((3.40, 2.64, 2.39, 2.64), (10.93, 8.36, 7.18, 8.07)),
    ("social-mixed", 2300): ((3.37, 2.65, 2.43, 2.61), (13.95, 10.34, 8.20, 10.63)),
    ("movie", 800): ((7.24, 7.93, 7.35, 8.10), (9.26, 11.42, 10.97, 16.31)),
    ("movie", 850): ((7.24, 7.54, 7.57, 8.57), (9.31, 11.18, 12.24, 25.01)),
    ("hotel", 3000): ((3.48, 3.29, 3.08, 4.32), (18.27, 15.98, 14.98, 18.09)),
    ("hotel", 3300): ((5.56, 4.43, 5.50, 4.43), (31.92, 22.66, 22.54, 20.83)),
    ("hipster", 1400): ((6.05, 5.70, 6.23, 5.68), (19.68, 17.42, 19.10, 15.02)),
    ("hipster", 1500): ((7.95, 7.51, 8.32, 7.06), (25.39, 23.74, 23.81, 20.53)),
}
PERCENTILES = ("p50", "p99")
AS_WRK2_REPORTS = {
    "load.pacing.timed_from": "due"
}  # The paper's own tables count from when a request was due.


def _ms(result: Result, percentile: str) -> float:
    return result.latency_us[percentile] / 1000


def _median_error(source: str, what: str, pairs: list[tuple[float, float]], most_percent: float) -> Claim:
    percent = 100 * median(abs(simulated / published - 1) for published, simulated in pairs)
    return Claim(
        source=source,
        claim=f"median error {what}, at most {most_percent:g}%",
        published=0,
        simulated=percent,
        unit="%",
        fitted=False,
        holds=percent <= most_percent,
    )


def single_node(bench: Bench) -> Iterator[Claim]:
    # Another seed than the fit's, so that its luck is not counted.
    runs = [(run.workload, {"seed": 2}, run.rate_rps, 20_000) for run in RUNS]
    results: dict[Measured, Result] = dict(zip(RUNS, bench.map(run_at, runs), strict=True))
    for workload, published in INTERNAL_PERCENT.items():
        calls = [result.calls for run, result in results.items() if run.workload == workload]
        percent = (
            100
            * sum(count.internal for count in calls)
            / sum(count.internal + count.external for count in calls)
        )
        yield Claim(
            source="Table 3",
            claim=f"{workload}: share of internal calls, within 0.5 points",
            published=published,
            simulated=percent,
            unit="%",
            fitted=False,
            holds=abs(percent - published) <= 0.5,
        )
    for percentile, most_percent, tolerance in zip(PERCENTILES, (5, 8), (0.1, 0.15), strict=True):
        pairs = {run: (getattr(run, f"{percentile}_ms"), _ms(results[run], percentile)) for run in RUNS}
        for run, pair in pairs.items():
            what = f"{run.workload} at {run.rate_rps}/s: {percentile}"
            claim = close_to("Artifact", what, *pair, tolerance, unit="ms", fitted=run in FITTED)
            yield replace(claim, point=Point(run.workload, percentile, run.rate_rps))
        what = f"at {percentile} over the {len(HELD_OUT)} loads left out of the fit"
        yield _median_error("Artifact", what, [pairs[run] for run in HELD_OUT], most_percent)


def on_servers(count: int) -> dict[str, int | str]:
    """Settings for a four-node scenario. Connections are published for four nodes alone, and scaled here."""
    return AS_WRK2_REPORTS | {"runtime.nodes": count, "load.connections": 24 * max(2, count)}


def table_4(bench: Bench) -> Iterator[Claim]:
    cells = [(workload, rate, count) for workload, rate in TABLE_4 for count in SERVERS]
    runs = [(f"{workload}-4node", on_servers(count), rate * count, 8_000) for workload, rate, count in cells]
    results = dict(zip(cells, bench.map(run_at, runs), strict=True))
    for index, (percentile, tolerance) in enumerate(zip(PERCENTILES, (0.15, 0.25), strict=True)):
        pairs = {
            cell: (TABLE_4[cell[:2]][index][SERVERS.index(cell[2])], _ms(result, percentile))
            for cell, result in results.items()
        }
        for workload, rate in TABLE_4:
            what = f"{workload} at {rate}/s a server: {percentile}"
            one, four, eight = (pairs[workload, rate, count] for count in (1, 4, 8))
            yield close_to("Table 4", f"{what} on 4", *four, tolerance, unit="ms")
            if percentile == "p50":
                yield close_to(
                    "Table 4", f"{what} on 8 over 1", eight[0] / one[0], eight[1] / one[1], 0.25, unit="x"
                )
        what = f"at {percentile} over all {len(cells)} cells"
        yield _median_error("Table 4", what, list(pairs.values()), 100 * tolerance)
