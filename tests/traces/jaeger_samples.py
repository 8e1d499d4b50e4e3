"""Builds small Jaeger documents. Times are in microseconds."""

import json
from itertools import count

from tailtwin import import_traces, replay

EPOCH_US = 1_700_000_000_000_000
UNCONTENDED = {
    "platform.preset": "ideal",
    "runtime.preset": "nightcore",
    "policies.concurrency": "unlimited",
    "runtime.cores": 1024,
}


def span(name, start, end, *children, kind=None, follows=False):
    """A span of a tree, named `service` or `service:operation`."""
    return {"name": name, "start": start, "end": end, "children": children, "kind": kind, "follows": follows}


def record(span_id, parent_id, name, start, end, kind=None, follows=False):
    """A span as it is stored, for traces that are no trees."""
    service, _, operation = name.partition(":")
    reference = {"refType": "FOLLOWS_FROM" if follows else "CHILD_OF", "spanID": str(parent_id)}
    return {
        "spanID": str(span_id),
        "operationName": operation,
        "references": [] if parent_id is None else [reference],
        "startTime": EPOCH_US + start,
        "duration": None if end is None else end - start,
        "tags": [{"key": "span.kind", "type": "string", "value": kind}] if kind else None,
        "process": {"serviceName": service},
    }


def records_of(tree):
    ids = count(1)

    def flatten(node, parent_id):
        span_id = next(ids)
        yield record(span_id, parent_id, *(node[key] for key in ("name", "start", "end", "kind", "follows")))
        for child in node["children"]:
            yield from flatten(child, span_id)

    return list(flatten(tree, None))


def document(*traces, every_us=100_000):
    """Each trace is a tree or a list of records."""
    return {
        "data": [
            {
                "traceID": f"{number + 1:x}",
                "spans": [
                    stored | {"startTime": stored["startTime"] and stored["startTime"] + number * every_us}
                    for stored in (trace if isinstance(trace, list) else records_of(trace))
                ],
            }
            for number, trace in enumerate(traces)
        ]
    }


def saved(path, content):
    path.write_text(json.dumps(content))
    return path


def traced(folder, *traces, every_us=100_000):
    return saved(folder / "traces.json", document(*traces, every_us=every_us))


def imported(folder, *traces, every_us=100_000, **options):
    return import_traces(traced(folder, *traces, every_us=every_us), folder / "app.toml", **options)


def steps(result, function):
    return result.scenario["functions"][function]["steps"]


def replayed_rows(folder, traces, settings=None, **options):
    replay(traces, set=UNCONTENDED | (settings or {}), requests=folder / "requests.json", **options)
    return json.loads((folder / "requests.json").read_text())
