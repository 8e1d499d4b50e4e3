"""What a sweep costs beyond its simulations, beside joblib; and what recording, and each answer, cost."""

import tempfile
import time
from pathlib import Path
from statistics import median

import joblib

import tailtwin
from tailtwin.explore.cells import Cell
from tailtwin.explore.combinations import combine

RUN_S = 1.5  # simulated: about 96,000 requests a run
SETTINGS = {"duration": f"{RUN_S}s", "warmup": "0s"}
VARY = {"policies.ordering": ["fifo", "lifo"], "load.rate": list(range(59_000, 69_000, 100))}
REPLICATIONS = 5


def seconds(job, clock=time.perf_counter):
    started = clock()
    job()
    return clock() - started


def sweep(jobs, store):
    """Simulation is timed within the sweep, so that the machine's drift cannot pass for overhead."""
    simulate, inside_s = Cell.simulate, []

    def timed(cell):
        started = time.perf_counter()
        result = simulate(cell)
        inside_s.append(time.perf_counter() - started)
        return result

    Cell.simulate = timed if jobs == 1 else simulate
    total_s = seconds(
        lambda: tailtwin.compare("w1", VARY, SETTINGS, replications=REPLICATIONS, jobs=jobs, store=store)
    )
    Cell.simulate = simulate
    return total_s, sum(inside_s)


def with_joblib():
    """The same runs, with nothing kept, pooled or ranked."""
    cells = [
        Cell(each.deployment.scenario, replication, None)
        for load in combine("w1", VARY, SETTINGS, 1000)
        for each in load
        for replication in range(REPLICATIONS)
    ]
    joblib.Parallel(2)(joblib.delayed(Cell.simulate)(cell) for cell in cells)


def sweeps(folder):
    one_s, inside_s = sweep(1, folder / "one")
    two_s, _ = sweep(2, folder / "two")
    print(f"1,000 runs on one core: {one_s:.2f} s, {1 - inside_s / one_s:.1%} of it outside simulation")
    print(
        f"On two: {two_s:.2f} s, {one_s / two_s:.2f} times as fast; joblib takes {seconds(with_joblib):.2f} s"
    )
    print(f"Again, from the store: {sweep(2, folder / 'two')[0]:.2f} s")


def answers(folder):
    def simulation(record):
        return seconds(
            tailtwin.Simulation("compose-post", {"duration": "3s"}, record=record).run, time.process_time
        )

    slowdown = median(simulation(True) / simulation(False) for _ in range(3))
    print(f"A recorded run takes {slowdown:.2f} times as long")
    result = tailtwin.simulate("compose-post", {"duration": "1s"})
    for name, job in {
        "explain": lambda: tailtwin.explain("compose-post"),
        "size": lambda: tailtwin.size("compose-post", "p99<8ms", {"duration": "1s"}, store=False),
        "report": lambda: tailtwin.report(result, folder / "page.html"),
    }.items():
        print(f"{name}: {seconds(job):.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sweeps(Path(scratch))
        answers(Path(scratch))
