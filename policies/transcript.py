"""What a live dispatcher was told and what it decided. A fresh one that is told the same decides the same."""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.libc.string import memcpy
from cython.cimports.tailtwin.model.draws import FOR_POLICIES, NEVER, derive, root_key
from cython.cimports.tailtwin.policies.dispatcher import Dispatcher
from cython.cimports.tailtwin.policies.inputs import Input, tell
from cython.cimports.tailtwin.policies.records import ANSWER, CANCEL, LAUNCH, RETRY, START
from cython.cimports.tailtwin.policies.rules import Rules

from tailtwin.model.deployment import Deployment
from tailtwin.policies.choosing import new_policy
from tailtwin.policies.views import OUTCOMES

ORDERS = ("start", "answer", "retry", "launch", "retire", "cancel", "kill", "switch")


def live_dispatcher(deployment: Deployment, node: int) -> Dispatcher:
    group = deployment.group_of(node)
    policies = [new_policy(kind, group.policies[kind]) for kind in ("concurrency", "ordering")]
    key = derive(root_key(deployment.scenario.seed, FOR_POLICIES), NEVER + node)
    return Dispatcher(Rules(deployment, group, guarded=True), *policies, key)


class Transcript:
    """`decisions` has, for each of `inputs`, the orders that it led to."""

    inputs: list[Any]  # the bytes of an `Input`; or a swap's time, kind and policy
    decisions: list[list[tuple[Any, ...]]]

    def __init__(self, node: int, inputs: Any = (), decisions: Any = ()) -> None:
        self.node, self.inputs, self.decisions = node, list(inputs), list(decisions)

    def __reduce__(self) -> tuple[Any, ...]:
        return Transcript, (self.node, self.inputs, self.decisions)

    def replay(self, deployment: Deployment) -> Transcript:
        """Tell a fresh dispatcher the same."""
        dispatcher, again = live_dispatcher(deployment, self.node), Transcript(self.node)
        record = cython.declare(Input)
        for told in self.inputs:
            if isinstance(told, bytes):
                memcpy(cython.address(record), cython.cast(cython.p_char, told), cython.sizeof(Input))
                tell(dispatcher, cython.address(record))
            else:
                dispatcher.swap(new_policy(told[1], told[2]), told[0])
            again.add(dispatcher, told)
            dispatcher.orders.next = dispatcher.orders.count
        return again

    def add_input(self, dispatcher: Dispatcher, told: Input) -> int:
        with cython.gil:
            return self.add(dispatcher, cython.cast(cython.p_char, told)[: cython.sizeof(Input)])

    def add(self, dispatcher: Dispatcher, told: Any) -> int:
        """Call it before any of the orders is carried out."""
        orders: list[tuple[Any, ...]] = []
        for index in range(dispatcher.orders.next, dispatcher.orders.count):
            order = dispatcher.orders.items + index
            if order.kind in (ANSWER, RETRY):
                orders.append((ORDERS[order.kind], order.tag, OUTCOMES[order.outcome], order.latency_ns))
            elif order.kind in (START, CANCEL):
                orders.append((ORDERS[order.kind], order.tag, order.call, order.thread))
            else:
                orders.append(
                    (ORDERS[order.kind], order.thread, order.pool if order.kind == LAUNCH else None)
                )
        self.inputs.append(told)
        self.decisions.append(orders)
        return 0
