"""Jia and Witchel, "Nightcore: Efficient and Scalable Serverless Computing for Latency-Sensitive,
Interactive Microservices", ASPLOS 2021.
"""

from collections.abc import Iterator

from tailtwin.validation.bench import Bench
from tailtwin.validation.claims import Claim
from tailtwin.validation.studies.nightcore import latencies, overheads, rivals, timelines

CPU_SECONDS = 40


def claims(bench: Bench) -> Iterator[Claim]:
    yield from overheads.table_1(bench)
    yield from latencies.single_node(bench)
    yield from latencies.table_4(bench)
    yield from rivals.table_5(bench)
    yield from overheads.table_6(bench)
    yield from timelines.figure_4(bench)
    yield from timelines.figure_6(bench)
    yield from rivals.figure_7(bench)
    yield from rivals.figure_8(bench)
