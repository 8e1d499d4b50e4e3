"""A serving engine's status as a short table."""

from rich.console import Group, RenderableType

from tailtwin.model.display import MOST_FUNCTIONS, line, table, time_text
from tailtwin.real.status import NodeStatus, Status, SwapRecord

MOST_SWAPS = 5


def status_view(status: Status) -> RenderableType:
    requests, latency = status.requests, status.latency_us
    counts = ", ".join(f"{requests[name]:,} {name}" for name in requests.__struct_fields__)
    busiest = sorted(status.pools.items(), key=lambda item: -item[1].running - item[1].queued)
    rows = [[name, pool.workers, len(pool.pids), pool.running, pool.queued] for name, pool in busiest]
    return Group(
        line(f"Serving at {status.url} for {status.uptime_s:,.0f} s, on {status.cores} cores.", "bold"),
        line("Policies: " + ", ".join(f"{kind} = {name}" for kind, name in status.policies.items()) + "."),
        line(f"Requests: {counts}. Latency: p50 {time_text(latency.p50)}, p99 {time_text(latency.p99)}.\n"),
        table(["service"], ["workers", "processes", "running", "queued"], rows[:MOST_FUNCTIONS]),
        *(
            [line(""), _nodes_view(status.nodes)]
            if any(node.pid != status.pid for node in status.nodes)
            else []
        ),
        *([line(""), swaps_view(status.swaps[-MOST_SWAPS:])] if status.swaps else []),
        *(line(f"\n{fault}", "yellow") for fault in status.faults),
        *(line(f"\nThe handler of {name} raised:\n{text}", "yellow") for name, text in status.errors.items()),
    )


def _nodes_view(nodes: list[NodeStatus]) -> RenderableType:
    rows = [
        [
            node.address or "here",
            node.group,
            "serving" if node.is_serving else "draining",
            str(node.pid),
            node.in_flight,
        ]
        for node in nodes[:MOST_FUNCTIONS]
    ]
    return table(["engine", "group", "state"], ["pid", "in flight"], rows)


def swaps_view(swaps: list[SwapRecord]) -> RenderableType:
    lines = []
    for swap in swaps:
        change = f"At {swap.uptime_s:,.1f} s, {swap.kind} went from {swap.before} to {swap.after}"
        if swap.reason:
            lines.append(line(f"{change}, rolled back: {swap.reason}", "yellow"))
        else:
            lines.append(line(f"{change} ({swap.cause}). Dispatch paused for {time_text(swap.pause_us)}."))
    return Group(*lines)
