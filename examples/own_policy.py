"""Write an ordering policy, check it, and rank it beside two built-in ones."""

import tailtwin
from tailtwin.policies import Ordering
from tailtwin.testing import check_policy


class Lottery(Ordering):
    """First in, first out, but each call may be put back by up to `spread_ns`."""

    def __init__(self, spread_ns=500_000):
        self.spread_ns = spread_ns

    def rank(self, call, now_ns):
        return call.received_ns + self.random.uniform(0, self.spread_ns)


check_policy(Lottery, examples=20)
comparison = tailtwin.compare("w1", {"policies.ordering": ["fifo", "lifo", Lottery]}, {"duration": "1s"})
for row in comparison.rows:
    name = row.settings["policies.ordering"].rpartition(":")[2]
    print(f"{row.rank}. {name}: p99 {row.latency_us.p99:.0f} us")
