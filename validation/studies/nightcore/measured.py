"""Nightcore on one c5.2xlarge, as its authors measured it.

The figures are the uncorrected percentiles in the expected results of ut-osa/nightcore-benchmarks, by
Zhipeng Jia and Emmett Witchel: 150 s a run, timed from the actual send.
"""

from typing import NamedTuple


class Measured(NamedTuple):
    workload: str
    rate_rps: int
    p50_ms: float
    p90_ms: float
    p99_ms: float


RUNS = [
    Measured("social-write", 1000, 4.02, 4.74, 5.42),
    Measured("social-write", 1500, 4.42, 4.99, 6.02),
    Measured("social-write", 1800, 4.95, 6.14, 7.61),
    Measured("social-write", 2000, 5.81, 7.09, 8.98),
    Measured("social-mixed", 4000, 1.82, 5.28, 6.81),
    Measured("social-mixed", 4500, 1.77, 5.36, 6.94),
    Measured("social-mixed", 5000, 2.31, 6.64, 8.81),
    Measured("social-mixed", 5500, 2.12, 6.95, 9.71),
    Measured("movie", 1000, 4.61, 5.49, 6.1),
    Measured("movie", 1400, 5.36, 6.0, 6.72),
    Measured("movie", 1600, 5.71, 6.44, 7.34),
    Measured("movie", 1800, 6.24, 7.56, 8.94),
    Measured("hotel", 3000, 1.4, 4.37, 8.37),
    Measured("hotel", 4000, 1.7, 5.45, 10.48),
    Measured("hotel", 5000, 2.41, 6.99, 12.87),
    Measured("hotel", 6000, 3.13, 9.0, 16.85),
    Measured("hipster", 2000, 2.99, 5.29, 8.61),
    Measured("hipster", 2200, 3.28, 5.8, 10.0),
    Measured("hipster", 2500, 3.62, 6.34, 10.61),
    Measured("hipster", 2800, 4.62, 9.31, 15.2),
]
WORKLOADS = list(dict.fromkeys(run.workload for run in RUNS))
FITTED = RUNS[0::2]  # each workload's lowest and third loads
HELD_OUT = RUNS[1::2]
