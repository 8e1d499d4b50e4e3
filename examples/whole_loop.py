"""The whole loop: compare policies in the simulator, validate the winner, and swap it in under load."""

import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tailtwin

# A shop on two cores, whose search serves the newest call first.
SHOP = {
    "duration": "1.5s",
    "warmup": "200ms",
    "functions": {
        "page": {"steps": [{"work": "exp(50us)"}, {"call": "search"}]},
        "search": {"steps": [{"work": "exp(300us)"}], "workers": 1},
    },
    "load": {"rate": "75%"},
    "runtime": {"cores": 2, "pin": True, "waiting": "block"},
    "policies": {"ordering": "lifo"},
}


def choose():
    print("1. Compare the orderings in the simulator.\n", flush=True)
    comparison = tailtwin.compare(SHOP, {"policies.ordering": ["lifo", "shortest-first", "oldest-request"]})
    print(comparison)
    return comparison.rows[0].settings["policies.ordering"]


def validate(winner, certificate):
    print(
        f"\n2. Measure this host, and check {winner} on the live engine. This takes two minutes.\n",
        flush=True,
    )
    print(tailtwin.validate(SHOP, set={"policies.ordering": winner}, certificate=certificate))


def swap_under_load(winner, certificate):
    print("\n3. Serve the shop over HTTP, and swap the winner in while eight clients call it.\n", flush=True)
    done = threading.Event()

    def client():
        while not done.is_set():
            server.call("page")

    with tailtwin.serve(SHOP) as server, ThreadPoolExecutor(8) as clients:
        running = [clients.submit(client) for _ in range(8)]
        try:
            if not certificate.exists():
                print("This host gave no certificate, so the swap is forced. Do not do that in earnest.\n")
            found = {"certificate": certificate} if certificate.exists() else {"force": True}
            tailtwin.swap(server.control, ordering=winner, guard="p99<100ms", **found)
            done.wait(2)
        finally:
            done.set()
        for each in running:
            each.result()
        print(server.status())


with tempfile.TemporaryDirectory() as folder:
    best, file = choose(), Path(folder, "certificate.json")
    validate(best, file)
    swap_under_load(best, file)
