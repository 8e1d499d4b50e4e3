from collections.abc import Callable

from tailtwin.traces.collector import Collector

def read_zipkin(read: Callable[[int], bytes], spans: Collector) -> None: ...
