"""A thousand swaps under load: what became of the requests, and for how long dispatch paused.

It needs an idle machine and wrk.
"""

import re
import signal
import subprocess
import tempfile
from itertools import cycle, islice
from pathlib import Path
from statistics import quantiles

import tailtwin

SWAPS = 1000
CHANGES = [
    {"ordering": f"{Path(__file__).with_name('matrix_cells.py')}:OddRequestsFirst"},
    {"concurrency": "nightcore"},
    {"balancer": "two-choices"},
    {"ordering": "shortest-first"},
    {"concurrency": "unlimited"},
]
SCENARIO = {
    "functions": {
        "front": {"steps": [{"work": "exp(10us)"}, {"call": "back"}]},
        "back": {"steps": [{"work": "exp(20us)"}, {"wait": "100us"}], "workers": 4},
    }
}

with tailtwin.serve(SCENARIO) as server, tempfile.TemporaryDirectory() as folder:
    (script := Path(folder, "post.lua")).write_text('wrk.method = "POST"\nwrk.body = ""\n')
    command = ["wrk", "-t1", "-c32", "-d120s", "-s", script, f"{server.url}/function/front"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
        try:
            for change in islice(cycle(CHANGES), SWAPS):
                tailtwin.swap(server.control, change, force=True)
        finally:
            wrk.send_signal(signal.SIGINT)
        report = wrk.communicate()[0]
    status = server.status()

pauses_us = [swap.pause_us for swap in status.swaps]
percentiles_us = quantiles(pauses_us, n=100)
print(f"{len(pauses_us):,} swaps paused dispatch for {percentiles_us[49]:.0f} us at p50,", end=" ")
print(f"{percentiles_us[98]:.0f} us at p99 and {max(pauses_us):.0f} us at most.")
print(f"The gateway: {status.requests}. Calls: {[function.calls for function in status.functions.values()]}.")
print("wrk:", *re.findall(r"\d+ requests in \S+|Non-2xx.*|Socket errors.*", report))
