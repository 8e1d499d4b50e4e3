from collections.abc import Callable

from tailtwin.traces.collector import Collector

def read_otlp_proto(read: Callable[[int], bytes], spans: Collector) -> None: ...
