"""The validation matrix: every row of `matrix_cells.py` at 20%, 50% and 80% of its measured capacity.

    python benchmarks/matrix.py [--platform host.toml] [--traces FILE] [--held-back] [-o cells.json]

It needs two cores with nothing else running, and a quarter of an hour. One calibration serves every cell.
"""

import argparse
import json
import tempfile
from itertools import groupby
from pathlib import Path
from statistics import median

from matrix_cells import HELD_BACK, ROWS, TRACES

import tailtwin

SHARES = (20, 50, 80)
REQUESTS = 2000  # in a run, as long as that takes from 0.5 to 1.5 s
LEAST_REQUESTS = 580
SHORT_US = 50


def capacities_rps(scenario):
    """Measured and simulated, by a closed loop."""
    load = {"arrivals": "closed", "clients": 16, "generator": "local"}
    closed = scenario | {"duration": "500ms", "load": load}
    measured = median(tailtwin.measure(closed).throughput_rps for _ in range(3))
    return measured, tailtwin.simulate(closed).throughput_rps


def validate_rows(rows, imported, platform):
    """Rows that differ only in their policies are ranked against each other."""
    row = rows[0]
    scenario = (row.application or {"application": imported}) | {"warmup": "150ms", "platform": platform}
    scenario["runtime"] = {"cores": 2} | row.runtime
    measured_rps, simulated_rps = capacities_rps(scenario | {"policies": row.policies})
    for share in SHARES:
        rate = round(measured_rps * share / 100)
        duration_s = max(0.5, min(1.5, REQUESTS / rate), LEAST_REQUESTS / rate)
        settings = {"load.rate": rate, "duration": f"{duration_s:.2f}s"}
        validation = tailtwin.validate(scenario, {"policies": [each.policies for each in rows]}, settings)
        for each, cell in zip(rows, validation.cells, strict=True):
            yield {
                "name": each.name,
                "function_us": each.function_us,
                "share": share,
                "capacity_error": simulated_rps / measured_rps - 1,
                "ranking": validation.ranking.to_dict(),
                "cell": cell.to_dict(),
            }


def entry_text(entry):
    cell = entry["cell"]
    mark = {"pass": "", "fail": " **fail**", "inconclusive": " ?"}[cell["verdict"]]
    return f"{cell['error']['p50']:+.0%} / {cell['error']['p99']:+.0%}{mark}"


def report(entries):
    print("| Row | Function | Capacity | " + " | ".join(f"{share}%" for share in SHARES) + " |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in dict.fromkeys(entry["name"] for entry in entries):
        own = [entry for entry in entries if entry["name"] == name]
        cells = " | ".join(map(entry_text, own))
        print(f"| {name} | {own[0]['function_us']} us | {own[0]['capacity_error']:+.0%} | {cells} |")
    judged = [entry["cell"] for entry in entries if entry["function_us"] >= SHORT_US]
    verdicts = [cell["verdict"] for cell in judged]
    print(
        f"\nFrom {SHORT_US} us up:", {verdict: verdicts.count(verdict) for verdict in sorted(set(verdicts))}
    )
    for figure in ("p50", "p90", "p99", "cpu"):
        errors = [abs(cell["error"][figure]) for cell in judged]
        print(f"{figure}: median error {median(errors):.1%}, worst {max(errors):.1%}")
    misranked = sum(not entry["ranking"]["held"] for entry in entries)
    print(f"Cells at a load whose ranking did not hold: {misranked}")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--platform", help="a calibration to use again")
    parser.add_argument("--traces", default=TRACES, help="DeathStarBench's SocialNetwork, from Jaeger")
    parser.add_argument("--held-back", action="store_true", help="the rows that the model was not built on")
    parser.add_argument("-o", "--output")
    options = parser.parse_args()
    platform = {"file": options.platform} if options.platform else tailtwin.calibrate().platform
    with tempfile.TemporaryDirectory() as folder:
        tailtwin.import_traces(options.traces, imported := f"{folder}/imported.toml")
        entries = []
        for _, rows in groupby(HELD_BACK if options.held_back else ROWS, lambda row: row[1:4]):
            for entry in validate_rows(list(rows), imported, {"preset": "published"} | platform):
                print(f"{entry['name']}, {entry['share']}%: {entry_text(entry)}", flush=True)
                entries.append(entry)
                if options.output:
                    Path(options.output).write_text(json.dumps(entries))
    report(entries)


if __name__ == "__main__":
    main()
