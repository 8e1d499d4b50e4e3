"""Jia and Witchel, "Nightcore: Efficient and Scalable Serverless Computing for Latency-Sensitive,
Interactive Microservices", ASPLOS 2021.
"""

from collections.abc import Iterator

from tailtwin.validation.bench import Bench
from tailtwin.validation.claims import Claim, close_to

CPU_SECONDS = 1


def claims(bench: Bench) -> Iterator[Claim]:
    [result] = bench.simulate([("compose-post", {"load.rate": 1000, "duration": "1s"})])
    share = 100 * result.calls.internal / (result.calls.internal + result.calls.external)
    yield close_to("Table 3", "ComposePost's share of internal calls", 66.7, share, 0.01, unit="%")
