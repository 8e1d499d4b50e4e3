"""A finished run is a few objects, in cycles, so the garbage collector cannot tell how much they hold."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

MOST_LITTER_BYTES = 2**24


@contextmanager
def tidying_up() -> Iterator[None]:
    """Around one of many runs. Only a large one is worth the time that a collection takes."""
    import psutil  # A single run starts sooner without it.

    process = psutil.Process()
    before_bytes = process.memory_info().rss
    yield
    if process.memory_info().rss - before_bytes > MOST_LITTER_BYTES:
        gc.collect()
