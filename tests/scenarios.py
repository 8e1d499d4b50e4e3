"""Small scenarios for tests, and ways to look at a run."""

import os
from pathlib import Path

from tailtwin import Simulation
from tailtwin.model.tables import merged

ROOT = Path(__file__).parent.parent
US = 1000

UNSANITIZED = os.environ | {"LD_PRELOAD": ""}  # for curl and Chromium, which hang under `make sanitize`


def ideal(functions, **tables):
    """No costs, a thread for each worker, and no policy in the way."""
    functions = {
        name: {"steps": body} if isinstance(body, list) else body for name, body in functions.items()
    }
    base = {
        "warmup": "0s",
        "duration": "1s",
        "functions": functions,
        "runtime": {"preset": "nightcore"},
        "platform": {"preset": "ideal"},
        "policies": {"concurrency": "unlimited"},
    }
    return merged(base, tables)


def arriving(*times_us, **keys):
    return {"arrivals": "recorded", "times": [f"{time_us}us" for time_us in times_us], **keys}


def answers(scenario, settings=None):
    """How each request ended, in the order of their numbers, and the result."""
    simulation, heard = Simulation(scenario, settings), []
    simulation.on_answer(heard.append)
    result = simulation.run()
    return sorted(heard), result


def latencies_us(scenario, settings=None):
    return [answer.latency_ns / US for answer in answers(scenario, settings)[0]]
