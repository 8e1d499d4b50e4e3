"""How many nodes a group has."""

from __future__ import annotations

from operator import index
from typing import NamedTuple

import cython
from cython.cimports.tailtwin.policies.hooks import REPLICAS
from cython.cimports.tailtwin.policies.policy import Policy

from tailtwin.model.units import SECOND


class Fleet(NamedTuple):
    """A group of nodes, as its scaler sees it."""

    group: str
    serving: int
    starting: int
    least: int
    most: int
    cores: int  # of each node
    utilization: float  # the share of the serving nodes' cores that was busy since the last question
    in_flight: int  # calls that the gateway has sent them


@cython.cclass
class Scaler(Policy):
    """Each group of nodes has its own. By default their number stays as it is."""

    interval_ns = SECOND

    def replicas(self, fleet: Fleet, now_ns: int) -> int:
        """Asked every `interval_ns`: how many nodes should serve or be starting. It is held within bounds."""
        return fleet.serving + fleet.starting

    def ask_replicas(self, fleet: Fleet, now_ns: int) -> int:
        self.tick(now_ns)
        if self.overrides[REPLICAS] and not self.faulty:
            answer = self.consult(REPLICAS, fleet, now_ns)
            try:
                return min(max(index(answer), fleet.least), fleet.most)
            except TypeError:
                self.refuse(REPLICAS, answer, "a whole number")
        return fleet.serving + fleet.starting
