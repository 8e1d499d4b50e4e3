"""Makes up a large application of the shape that production call graphs have.

A few services are called from everywhere, and most from one place. Most requests touch a few services and
some touch hundreds. Trees are wide and shallow, and end in stores. Times have heavy tails.
"""

import os
from typing import Any

import numpy as np

from tailtwin.model.errors import InputError
from tailtwin.model.files import write_whole
from tailtwin.model.units import US, format_ns
from tailtwin.traces.spans import Column
from tailtwin.traces.steps import Step
from tailtwin.traces.writing import scenario_text

MAX_SERVICES = 50_000
# The share of the services in each tier, and how many calls one of them makes on average.
TIERS = (
    ("front", 0.02, 3.5),
    ("logic", 0.1, 2),
    ("logic", 0.2, 1.6),
    ("logic", 0.2, 1.2),
    ("logic", 0.13, 1),
)
STORE = "store"  # the last tier, which has the rest
SHARED_CALLEES = 1.5  # of a service, on average, besides those that it alone calls
REPEAT_SHARE, DETACH_SHARE, PARALLEL_SHARE = 0.1, 0.05, 0.4  # of the calls
WORK_NS, STORE_WAIT_NS = 20 * US, 150 * US  # the medians of the services' medians
CORES = 32


def generate(
    services: int = 1000, seed: int = 1, output: str | os.PathLike[str] | None = None
) -> dict[str, Any]:
    """A scenario with one function for each service, which is also written to `output`."""
    if not 2 <= services <= MAX_SERVICES:
        raise InputError(f"services: must be from 2 to {MAX_SERVICES:,}, not {services}")
    if not 0 <= seed < 2**63:
        raise InputError(f"seed: must be from 0 to 2**63 - 1, not {seed}")
    random = np.random.default_rng(seed)
    ends = np.unique(
        np.ceil(np.cumsum([share for _, share, _ in TIERS]) * services).clip(1, services - 1).astype(int)
    )
    tiers = np.split(np.arange(services), ends)
    words = [*[word for word, _, _ in TIERS[: len(ends)]], STORE]
    names = [f"{word}{number}" for word, tier in zip(words, tiers, strict=True) for number in tier]
    popularity = 1 / (1 + random.permutation(services))
    functions = {}
    for tier, below, (_, _, mean_calls) in zip(tiers, tiers[1:], TIERS, strict=False):
        for number, callees in zip(tier, _callees(tier, below, popularity, random), strict=True):
            steps = _calls([names[callee] for callee in callees], mean_calls, random)
            functions[names[number]] = {
                "steps": [_timed("work", WORK_NS, random), *steps, _timed("work", WORK_NS / 4, random)]
            }
    for number in tiers[-1]:
        functions[names[number]] = {
            "steps": [_timed("work", WORK_NS / 4, random), _timed("wait", STORE_WAIT_NS, random)]
        }
    scenario = {
        "duration": "1s",
        "warmup": "200ms",
        "runtime": {"nodes": 1, "cores": CORES},
        "load": {
            "rate": "50%",
            "mix": {names[number]: float(f"{1 / (1 + number):.3g}") for number in tiers[0].tolist()},
        },
        "functions": functions,
    }
    if output is not None:
        header = f"Made up by: tailtwin generate --services {services} --seed {seed}"
        write_whole(output, scenario_text([header], scenario, {}).encode())
    return scenario


def _callees(tier: Column, below: Column, popularity: Column, random: np.random.Generator) -> list[list[int]]:
    """Each service of the next tier has one caller here. Popular ones of any lower tier have many more."""
    breadth, lower = random.lognormal(0, 1, len(tier)), popularity[below[0] :]
    owners = random.choice(len(tier), len(below), p=breadth / breadth.sum())
    sharers = np.repeat(range(len(tier)), random.poisson(SHARED_CALLEES, len(tier)))
    shared = below[0] + random.choice(len(lower), len(sharers), p=lower / lower.sum())
    callees: list[list[int]] = [[] for _ in tier]
    for caller, callee in zip([*sharers, *owners], [*shared, *below], strict=True):
        callees[caller].append(callee)
    return [list(dict.fromkeys(own)) for own in callees]


def _calls(callees: list[str], mean_calls: float, random: np.random.Generator) -> list[Step]:
    """The first callees are nearly always called, and the later ones ever more seldom."""
    weights = 1 / np.arange(1, len(callees) + 1)
    chances = weights / weights.sum() * mean_calls * random.lognormal(0, 0.5) if callees else weights
    stages: list[list[Step]] = []
    for callee, chance in zip(callees, chances, strict=True):
        step: Step = {"call": callee}
        if (manner := random.random()) < REPEAT_SHARE:
            step = {
                "repeat": f"geometric({random.integers(2, 8)})",
                "together": manner < REPEAT_SHARE / 2,
                "steps": [step],
            }
        elif manner < REPEAT_SHARE + DETACH_SHARE:
            step["detach"] = True
        if not stages or random.random() >= PARALLEL_SHARE:
            stages.append([])
        stages[-1].append(step if chance >= 1 else {"chance": float(f"{chance:.2g}")} | step)
    return [stage[0] if len(stage) == 1 else {"parallel": [[step] for step in stage]} for stage in stages]


def _timed(verb: str, typical_ns: float, random: np.random.Generator) -> Step:
    median_ns = typical_ns * random.lognormal(0, 0.8)
    p99_ns = median_ns * random.uniform(3, 12)
    return {verb: f"lognormal(median={format_ns(median_ns, 2)}, p99={format_ns(p99_ns, 2)})"}
