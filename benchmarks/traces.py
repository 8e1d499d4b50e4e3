"""Reading, importing and replaying traces, beside a bare `json.load` of the same bytes in the same run.

    benchmarks/traces.py [FILE...]    made-up traces in each format, or your own JSON files
    benchmarks/traces.py --fit FILE   how close replay and fit come to the recorded latency
    benchmarks/traces.py --scale      time and peak memory of an import, up to 10 million spans

Each figure is the median of several rounds, in CPU time of all threads.
"""

import gc
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import deque
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

import tailtwin
from tailtwin.traces.intake import Intake
from tailtwin.traces.sources import Sources

ROUNDS = 3
JSON_SPANS, TABLE_SPANS = 60_000, 1_000_000
EPOCH_US = 1_700_000_000_000_000
# A request: each span's parent, service, kind, and start and end as shares of the whole.
SHAPE = [(None, "front", "server", 0, 1)] + [
    span
    for at in range(5)
    for span in [
        (0, "front", "client", 0.1 + 0.15 * at, 0.3 + 0.15 * at),
        (1 + 3 * at, f"service{at}", "server", 0.12 + 0.15 * at, 0.28 + 0.15 * at),
        (2 + 3 * at, f"service{at}", "client", 0.15 + 0.15 * at, 0.25 + 0.15 * at),
    ]
]
UNCONTENDED = {
    "platform.preset": "ideal",
    "runtime.preset": "nightcore",
    "policies.concurrency": "unlimited",
    "runtime.cores": 1024,
}
TAGS = {"component": "gRPC", "internal.span.format": "proto"}


def made_up(count, seed=0):
    random, requests = np.random.default_rng(seed), count // len(SHAPE)
    ids = random.integers(2**60, 2**63, (requests, len(SHAPE) + 1))
    ids = pl.Series([f"{number:x}" for number in ids.ravel().tolist()])
    first = np.arange(requests) * (len(SHAPE) + 1)
    due_us = EPOCH_US + (seed * requests + np.arange(requests)) * 2000
    length_us = random.lognormal(7, 0.6, requests)
    spans = [
        pl.DataFrame(
            {"request": first, "trace_id": ids[first + len(SHAPE)], "span_id": ids[first + at]}
        ).with_columns(
            parent_id=pl.lit("") if parent is None else ids[first + parent],
            service=pl.lit(service),
            operation=pl.lit(f"/{service}/{kind}"),
            kind=pl.lit(kind),
            start_us=due_us + (start * length_us).astype(int),
            duration_us=((end - start) * length_us * random.uniform(0.95, 1, requests)).astype(int),
        )
        for at, (parent, service, kind, start, end) in enumerate(SHAPE)
    ]
    return pl.concat(spans).sort("request").drop("request")


def as_jaeger(table):
    def trace(rows):
        spans = [
            {
                "traceID": trace_id,
                "spanID": span_id,
                "operationName": operation,
                "references": [{"refType": "CHILD_OF", "traceID": trace_id, "spanID": parent}] * bool(parent),
                "startTime": start_us,
                "duration": duration_us,
                "tags": [
                    {"key": key, "type": "string", "value": value}
                    for key, value in (TAGS | {"span.kind": kind}).items()
                ],
                "logs": [],
                "processID": service,
            }
            for trace_id, span_id, parent, service, operation, kind, start_us, duration_us in rows
        ]
        return {
            "traceID": rows[0][0],
            "spans": spans,
            "processes": {row[3]: {"serviceName": row[3]} for row in rows},
        }

    return {"data": [trace(part.rows()) for part in table.iter_slices(len(SHAPE))]}


def as_otlp(table):
    def attributes(pairs):
        return [{"key": key, "value": {"stringValue": value}} for key, value in pairs.items()]

    def span(trace_id, span_id, parent, _, operation, kind, start_us, duration_us):
        return {
            "traceId": trace_id.zfill(32),
            "spanId": span_id,
            "parentSpanId": parent,
            "name": operation,
            "kind": 2 if kind == "server" else 3,
            "startTimeUnixNano": f"{start_us}000",
            "endTimeUnixNano": f"{start_us + duration_us}000",
            "attributes": attributes(TAGS),
        }

    return {
        "resourceSpans": [
            {
                "resource": {"attributes": attributes({"service.name": service})},
                "scopeSpans": [{"spans": [span(*row) for row in part.rows()]}],
            }
            for (service,), part in table.group_by("service")
        ]
    }


def as_zipkin(table):
    return [
        {
            "traceId": trace_id,
            "id": span_id,
            "parentId": parent or None,
            "name": operation,
            "kind": kind.upper(),
            "timestamp": start_us,
            "duration": duration_us,
            "localEndpoint": {"serviceName": service},
            "tags": TAGS,
        }
        for trace_id, span_id, parent, service, operation, kind, start_us, duration_us in table.rows()
    ]


def as_alibaba(table, year):
    """In 2021 names are hashes, and both ends record a call. A microsecond counts as a millisecond."""
    place = pl.int_range(pl.len()) % len(SHAPE)
    hop, step = (place + 2) // 3, (place - 1).clip(0) % 3
    path = pl.format("0.{}", hop) + pl.when(step == 2).then(pl.lit(".1")).otherwise(pl.lit(""))
    service = pl.format("MS_{}", hop * 1000 + pl.col("trace_id").hash() % 200)
    rows = table.select(
        timestamp=pl.col("start_us") - EPOCH_US,
        traceid="trace_id",
        rpc_id=pl.when(place == 0).then(pl.lit("0")).otherwise(path),
        um=pl.when(place == 0).then(pl.lit("USER")).when(step == 2).then(service).otherwise(pl.lit("MS_0")),
        rpctype=pl.when(step == 2).then(pl.lit("db")).otherwise(pl.lit("rpc")),
        dm=pl.when(place == 0).then(pl.lit("MS_0")).when(step == 2).then("DB" + service).otherwise(service),
        interface="operation",
        rt=pl.when(step == 1).then(-pl.col("duration_us")).otherwise("duration_us"),
    )
    if year == 2021:
        hashed = pl.col("um", "dm", "interface").hash().cast(pl.String).str.zfill(64)
        return rows.with_columns(hashed, pl.col("traceid").str.zfill(32)).with_row_index("")
    return rows.filter(pl.col("rt") > 0).with_columns(
        pl.col("rt").cast(float),
        service=pl.lit("S_1"),
        uminstanceid=pl.col("um") + "_POD_1",
        dminstanceid=pl.col("dm") + "_POD_1",
    )


def seconds(**contenders):
    samples = {name: [] for name in contenders}
    for _ in range(1 + ROUNDS):  # The first round loads the libraries.
        for name, run in contenders.items():
            started = time.process_time()
            run()
            samples[name].append(time.process_time() - started)
    return [median(times[1:]) for times in samples.values()]


def read(path):
    Sources([path], intake := Intake())
    return intake.spans.table()


def load(path):
    """With the garbage collector off, which would otherwise take most of its time."""
    gc.disable()
    with path.open("rb") as file:
        deque(map(json.loads, file), 0) if path.suffix == ".jsonl" else json.load(file)
    gc.enable()


def beside_json_load(path):
    load_s, read_s, import_s = seconds(
        load=partial(load, path),
        read=partial(read, path),
        fit=partial(tailtwin.import_traces, path, path.with_suffix(".toml")),
    )
    print(
        f"{path.name:34} {len(read(path)):9,} spans: json.load {load_s:6.3f} s; "
        f"reading is {load_s / read_s:4.1f} times as fast, and the whole import {load_s / import_s:4.2f}"
    )


def alone(path):
    fit = partial(tailtwin.import_traces, path)
    read_s, import_s, steps_s = seconds(
        read=partial(read, path), fit=fit, steps=partial(fit, steps_only=True)
    )
    reading = f"{len(read(path)) / read_s:,.0f} read a second"
    print(f"{path.name:34} {reading}; the import takes {import_s:.1f} s, or {steps_s:.1f} s with steps only")


def replay_beside_fit(path):
    imported = tailtwin.import_traces(path)
    fitted = imported.scenario | {"load": {"rate": 5000}, "duration": "10s", "warmup": "0s"}
    steps = fitted | {"tape": None}
    replayed = fitted | {"load": {"arrivals": "replayed", "rate": 5000}}
    times_s = seconds(
        **{
            name: partial(tailtwin.simulate, run)
            for name, run in [("a", replayed), ("b", fitted), ("c", steps)]
        }
    )
    speeds = [f"{50_000 / time_s:,.0f}" for time_s in times_s]
    print("Requests a second: {} replayed, {} fitted, {} fitted with no tape".format(*speeds))


def accuracy(path, folder):
    tailtwin.replay(path, set={"platform.preset": "ideal"}, requests=folder / "requests.parquet")
    rooted = pl.read_parquet(folder / "requests.parquet").filter("rooted")
    close = ((rooted["replayed_us"] - rooted["recorded_us"]).abs() <= rooted["recorded_us"] / 100).sum()
    errors = []
    for steps_only in (False, True):
        imported = tailtwin.import_traces(path, steps_only=steps_only)
        light = UNCONTENDED | {"load.arrivals": "constant", "load.rate": 1, "duration": "20000s"}
        fitted, recorded = (
            tailtwin.simulate(imported.scenario, light).latency_us,
            imported.recorded_latency_us,
        )
        errors.append(" ".join(f"{name} {fitted[name] / recorded[name] - 1:+.1%}" for name in ("p50", "p99")))
    print(f"{path.name}: {close} of {len(rooted)} within 1%; fitted {errors[0]}; steps only {errors[1]}")


def scale(folder):
    for part in range(100):
        made_up(100_000, part).write_csv(folder / f"{part}.csv")
    for parts in (1, 10, 100):
        files = [folder / f"{part}.csv" for part in range(parts)]
        command = [sys.executable, "-m", "tailtwin", "import", *files, "-o", folder / "app.toml"]
        _, status, used = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0
        cpu_s = used.ru_utime + used.ru_stime
        print(f"{parts * 100_000:12,} spans: {cpu_s:5.1f} s, {used.ru_maxrss >> 10:,} MB")


def main(folder, arguments):
    if arguments == ["--scale"]:
        return scale(folder)
    if arguments[:1] == ["--fit"]:
        return [accuracy(Path(name), folder) for name in arguments[1:]]
    for source in map(Path, arguments):
        content = source.read_bytes()
        path = folder / source.name.removesuffix(".gz")
        path.write_bytes(gzip.decompress(content) if source.suffix == ".gz" else content)
        beside_json_load(path)
    if not arguments:
        table = made_up(JSON_SPANS)
        for name, write in [("jaeger", as_jaeger), ("otlp", as_otlp), ("zipkin", as_zipkin)]:
            (path := folder / f"{name}.json").write_text(json.dumps(write(table), separators=(",", ":")))
            beside_json_load(path)
        table = made_up(TABLE_SPANS)
        table.write_csv(folder / "spans.csv")
        table.write_parquet(folder / "spans.parquet")
        alone(folder / "spans.csv")
        alone(folder / "spans.parquet")
        for year in (2021, 2022):
            as_alibaba(table, year).write_csv(folder / f"alibaba-{year}.csv")
            alone(folder / f"alibaba-{year}.csv")
        replay_beside_fit(path)
    return None


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:])
