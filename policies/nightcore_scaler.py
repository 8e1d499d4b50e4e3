from tailtwin.policies.parameters import period_ns, within
from tailtwin.policies.scaler import Fleet, Scaler


class NightcoreScaler(Scaler):
    """Nightcore's gateway: it watches the nodes' CPU use every `period`, and adds one when that is high.

    The paper gives no rule beyond that, so `threshold` and `period` are ours. It never removes a node.
    """

    def __init__(self, threshold: float = 0.8, period: str | float = "1s") -> None:
        self.threshold = within("threshold", threshold, 0, 1)
        self.interval_ns = period_ns("period", period)

    def replicas(self, fleet: Fleet, now_ns: int) -> int:
        return fleet.serving + (fleet.starting or fleet.utilization > self.threshold)
