"""The most load that a scenario carries within a goal for its tail."""

import math

from tailtwin.model.reading import Settings
from tailtwin.model.result import Result
from tailtwin.sim.simulation import simulate

HALVINGS = 5
WARM_UP_S = 0.7  # Pools grow one worker at a time, however high the rate.


def run_at(scenario: str, settings: Settings, rate_rps: float, requests: int) -> Result:
    """A run of about `requests`, so that every load costs the same and is measured as closely."""
    warm_up_s = max(WARM_UP_S, requests / rate_rps / 4)
    timing = {"warmup": f"{warm_up_s:.3f}s", "duration": f"{requests / rate_rps:.3f}s"}
    return simulate(scenario, {**timing, **settings, "load.rate": round(rate_rps)})


def most_load_rps(
    scenario: str, settings: Settings, p99_us: float, bounds_rps: tuple[float, float], requests: int
) -> float | None:
    """Found by halving `bounds_rps` on a logarithmic scale. None if no rate that was tried met the goal."""
    low, high = bounds_rps
    low_us = high_us = None
    for _ in range(HALVINGS):
        rate_rps = math.sqrt(low * high)
        result = run_at(scenario, settings, rate_rps, requests)
        tail_us = math.inf if result.saturated else result.latency_us.p99 or math.inf
        if tail_us <= p99_us:
            low, low_us = rate_rps, tail_us
        else:
            high, high_us = rate_rps, tail_us
    if low_us is None:
        return None
    # 1 / p99 falls about linearly with load, and to 0 at saturation.
    return low + (high - low) * (1 / low_us - 1 / p99_us) / (1 / low_us - 1 / high_us) if high_us else low
