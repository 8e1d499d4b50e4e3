"""A serving engine's status in Prometheus's text format."""

from collections.abc import Iterator

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from tailtwin.model.result import Latency
from tailtwin.real.status import Status

_QUANTILES = {"0.5": "p50", "0.9": "p90", "0.99": "p99", "0.999": "p999"}
_US_PER_S = 1e6


def metrics_page(status: Status) -> bytes:
    return generate_latest(_Collector(status))


class _Collector:
    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status
        requests = CounterMetricFamily("tailtwin_requests", "Clients' calls that ended.", labels=["outcome"])
        for outcome in ("completed", "failed", "shed"):
            requests.add_metric([outcome], status.requests[outcome])
        yield requests
        latency = Metric("tailtwin_request_seconds", "At the gateway, since the start.", "summary")
        _summarize(latency, {}, status.latency_us, status.requests.completed)
        yield latency
        yield from self._functions()
        for name in ("workers", "running", "queued"):
            gauge = GaugeMetricFamily(f"tailtwin_pool_{name}", "Summed over the nodes.", labels=["service"])
            for service, pool in status.pools.items():
                gauge.add_metric([service], pool[name])
            yield gauge
        yield GaugeMetricFamily("tailtwin_requests_in_flight", "Unanswered.", status.requests.unfinished)
        serving = sum(node.is_serving for node in status.nodes)
        yield GaugeMetricFamily("tailtwin_nodes", "Engines that take calls.", serving)
        yield GaugeMetricFamily("tailtwin_connections", "Open HTTP connections.", status.connections)
        yield GaugeMetricFamily("tailtwin_policy_faults", "Policies that have failed.", len(status.faults))
        yield CounterMetricFamily("tailtwin_lost_workers", "Workers that died.", status.lost_workers)
        yield CounterMetricFamily("tailtwin_cpu_seconds", "Of engines and workers.", status.cpu_s)

    def _functions(self) -> Iterator[Metric]:
        calls = CounterMetricFamily("tailtwin_calls", "Attempts that ended.", labels=["function", "outcome"])
        latency = Metric("tailtwin_call_seconds", "From receipt to completion, since the start.", "summary")
        for name, function in self._status.functions.items():
            lost = {outcome: function[outcome] for outcome in ("failed", "timed_out", "shed")}
            completed = function.calls - sum(lost.values())
            for outcome, count in ({"completed": completed} | lost).items():
                calls.add_metric([name, outcome], count)
            _summarize(latency, {"function": name}, function.latency_us, completed)
        yield calls
        yield latency


def _summarize(summary: Metric, labels: dict[str, str], latency: Latency, count: int) -> None:
    for quantile, field in _QUANTILES.items() if count else ():
        summary.add_sample(summary.name, labels | {"quantile": quantile}, latency[field] / _US_PER_S)
    summary.add_sample(f"{summary.name}_count", labels, count)
    summary.add_sample(f"{summary.name}_sum", labels, count * (latency.mean or 0) / _US_PER_S)
