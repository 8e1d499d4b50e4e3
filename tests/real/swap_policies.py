"""Policies that behave in a trial, and go wrong later."""

import os
import time
from pathlib import Path

from tailtwin.policies import Balancer, Concurrency, Ordering


class Turncoat(Ordering):
    """It turns once the file `sign` is there."""

    def __init__(self, sign, how):
        self.sign, self.how = Path(sign), how

    def rank(self, call, now_ns):
        if self.sign.exists():
            while self.how == "loops":
                pass
            while self.how == "dozes":
                time.sleep(0.001)
            if self.how == "crashes":
                os._exit(7)
            return 1 / 0 if self.how == "raises" else "soon"
        return 0


class Bookkeeper(Ordering):
    """It raises if it is told of a call out of turn."""

    def __init__(self):
        self.states = {}

    def on_arrival(self, call, now_ns):
        assert call.id not in self.states
        self.states[call.id] = "queued"

    def rank(self, call, now_ns):
        assert self.states[call.id] == "queued"
        return -call.received_ns

    def on_start(self, call, now_ns):
        assert self.states[call.id] == "queued"
        self.states[call.id] = "running"

    def on_complete(self, call, now_ns):
        assert self.states.pop(call.id) == "running"


class Roomy(Ordering):
    def rank(self, call, now_ns):
        assert self.view.pools[call.service].limit != 1, "the limit is 1"
        return 0


class Reader(Ordering):
    def __init__(self, file):
        self.text = Path(file).read_text()


class LastNode(Balancer):
    def pick(self, call, nodes, now_ns):
        return nodes[-1]


class Strangler(Concurrency):
    def __init__(self, sign):
        self.sign = Path(sign)

    def limit(self, pool, now_ns):
        return 0 if self.sign.exists() else 8
