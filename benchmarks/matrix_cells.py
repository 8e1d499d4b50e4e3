"""The applications and runtimes of the validation matrix. Each row runs at three loads."""

from pathlib import Path
from typing import NamedTuple

from tailtwin.policies import Ordering

TRACES = Path(__file__).parents[2] / "shared/traces/jaeger/dsb_social_network.json.gz"


class OddRequestsFirst(Ordering):
    """A user's policy: half the requests are a premium class."""

    def rank(self, call, now_ns):
        return call.received_ns - call.request % 2 * 10**9


def work(mean_us):
    return {"work": f"exp({mean_us}us)"}


def leaf(mean_us):
    return {"functions": {"leaf": {"steps": [work(mean_us)]}}}


def chain(mean_us):
    steps = {"a": [work(mean_us), {"call": "b"}], "b": [work(mean_us), {"call": "c"}], "c": [work(mean_us)]}
    return {"functions": {name: {"steps": own} for name, own in steps.items()}}


def fan_out(mean_us):
    root = {"steps": [work(mean_us), {"parallel": ["leaf"] * 4}]}
    return {"functions": {"root": root, "leaf": {"steps": [work(mean_us)]}}}


class Row(NamedTuple):
    name: str
    function_us: float
    application: dict | None  # None for the imported one
    runtime: dict
    policies: dict = {}


RINGS = {"waiting": "block"}
PIPES = {"channel": "pipe", "threads": "per-worker", "waiting": "block", "workers": 6}
NIGHTCORE = {"preset": "nightcore", "gateway_threads": 1, "workers": {"min": 6, "max": 12}}
POLLING = {"waiting": "poll"}
PINNED = {"pin": True}

ROWS = [
    Row("leaf, pinned rings", 10, leaf(10), RINGS | PINNED),
    Row("chain, default", 20, chain(20), {}),
    Row("leaf, pinned pipes", 50, leaf(50), PIPES | PINNED),
    Row("leaf, pinned polling", 50, leaf(50), POLLING | PINNED | {"workers": 1}),
    Row("leaf, default", 200, leaf(200), {}),
    Row("leaf, nightcore", 1000, leaf(1000), NIGHTCORE),
    Row("chain, pinned rings", 100, chain(100), RINGS | PINNED, {"ordering": "oldest-request"}),
    Row("chain, pipes", 100, chain(100), PIPES),
    Row("fan-out, pinned nightcore", 200, fan_out(200), NIGHTCORE | PINNED),
    Row("fan-out, rings", 100, fan_out(100), RINGS),
    Row("DeathStarBench, default", 100, None, {}),
    Row("DeathStarBench, pinned rings", 100, None, RINGS | PINNED),
    *[
        Row(
            f"leaf, one worker, {name}", 200, leaf(200), RINGS | PINNED | {"workers": 1}, {"ordering": policy}
        )
        for name, policy in {"fifo": "fifo", "lifo": "lifo", "user's": f"{__file__}:OddRequestsFirst"}.items()
    ],
]

MIXED = {
    "functions": {
        "read": {"steps": [{"work": "lognormal(mean=80us, sigma=0.7)"}, {"wait": "exp(300us)"}]},
        "write": {"steps": [work(150), {"parallel": ["read", "read"]}, {"work": "50us"}]},
    },
    "requests": {"both": {"calls": ["read", "write"]}},
}
HELD_BACK = [
    Row("waits and a diamond, default", 80, MIXED, {}),
    Row("fan-out, pinned pipes", 60, fan_out(60), PIPES | PINNED, {"ordering": "shortest-first"}),
    Row("chain, nightcore", 300, chain(300), NIGHTCORE),
]
