"""The policy interfaces, the built-in policies, and the dispatcher that applies them. No clock, no I/O."""

from tailtwin.policies.adaptive import Adaptive
from tailtwin.policies.aimd import Aimd
from tailtwin.policies.balancer import Balancer
from tailtwin.policies.codel import Codel
from tailtwin.policies.concurrency import Concurrency
from tailtwin.policies.core_views import CoreView
from tailtwin.policies.critical_path import CriticalPath
from tailtwin.policies.cut import Cut
from tailtwin.policies.cut_adaptive import CutAdaptive
from tailtwin.policies.cut_timers import CutTimers
from tailtwin.policies.deadline import Deadline
from tailtwin.policies.earliest_idle import EarliestIdle
from tailtwin.policies.fifo import Fifo
from tailtwin.policies.fixed import Fixed
from tailtwin.policies.gradient import Gradient
from tailtwin.policies.kubernetes import Kubernetes
from tailtwin.policies.least_loaded import LeastLoaded
from tailtwin.policies.lifo import Lifo
from tailtwin.policies.mutune import Mutune
from tailtwin.policies.nightcore import Nightcore
from tailtwin.policies.nightcore_paper import NightcorePaper
from tailtwin.policies.nightcore_scaler import NightcoreScaler
from tailtwin.policies.node_wide import NodeWide
from tailtwin.policies.oldest_request import OldestRequest
from tailtwin.policies.ordering import Ordering
from tailtwin.policies.partition import HardPartition, SoftPartition
from tailtwin.policies.placement import Placement
from tailtwin.policies.policy import Policy
from tailtwin.policies.poll_interrupt import PollInterrupt
from tailtwin.policies.random_core import RandomCore
from tailtwin.policies.random_node import RandomNode
from tailtwin.policies.round_robin import RoundRobin
from tailtwin.policies.scaler import Fleet, Scaler
from tailtwin.policies.shortest_first import ShortestFirst
from tailtwin.policies.static_threading import STATIC
from tailtwin.policies.tail_aware import TailAware
from tailtwin.policies.threading import Threading
from tailtwin.policies.time_window import FewToMany, TimeWindow
from tailtwin.policies.two_choices import TwoChoices
from tailtwin.policies.unlimited import Unlimited
from tailtwin.policies.views import Call, NodeView, PoolView, View
from tailtwin.policies.work_stealing import WorkStealing

INTERFACES: dict[str, type[Policy]] = {
    "balancer": Balancer,
    "concurrency": Concurrency,
    "cut": Cut,
    "ordering": Ordering,
    "placement": Placement,
    "threading": Threading,
    "scaler": Scaler,
}
BUILT_IN: dict[str, dict[str, type[Policy]]] = {
    "balancer": {
        "random": RandomNode,
        "round-robin": RoundRobin,
        "least-loaded": LeastLoaded,
        "two-choices": TwoChoices,
    },
    "cut": {"adaptive": CutAdaptive, "timers": CutTimers},
    "concurrency": {
        "unlimited": Unlimited,
        "fixed": Fixed,
        "nightcore": Nightcore,
        "nightcore-paper": NightcorePaper,
        "node-wide": NodeWide,
        "aimd": Aimd,
        "gradient": Gradient,
    },
    "ordering": {
        "fifo": Fifo,
        "lifo": Lifo,
        "oldest-request": OldestRequest,
        "critical-path": CriticalPath,
        "shortest-first": ShortestFirst,
        "deadline": Deadline,
        "codel": Codel,
    },
    "placement": {
        "random": RandomCore,
        "earliest-idle": EarliestIdle,
        "soft-partition": SoftPartition,
        "hard-partition": HardPartition,
        "work-stealing": WorkStealing,
        "tail-aware": TailAware,
    },
    "threading": {
        **STATIC,
        "mutune": Mutune,
        "adaptive": Adaptive,
        "few-to-many": FewToMany,
        "poll-interrupt": PollInterrupt,
        "time-window": TimeWindow,
    },
    "scaler": {"kubernetes": Kubernetes, "nightcore": NightcoreScaler},
}

__all__ = [
    "Balancer",
    "Call",
    "Concurrency",
    "CoreView",
    "Cut",
    "Fleet",
    "NodeView",
    "Ordering",
    "Placement",
    "Policy",
    "PoolView",
    "Scaler",
    "Threading",
    "View",
]
