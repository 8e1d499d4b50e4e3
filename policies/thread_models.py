"""muTune's eight threading models, and its names for them with their pools' sizes, such as SDB1-50.

A model is Synchronous or Asynchronous, runs calls In-line or Dispatches them, and Blocks or Polls.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from tailtwin.model.errors import InputError

MAX_POOL_THREADS = 1024


class Threads(NamedTuple):
    model: str
    network: int  # in an in-line model, these run the calls too
    workers: int = 0  # of a model that dispatches
    response: int = 0  # of an asynchronous model

    @property
    def is_asynchronous(self) -> bool:
        return self.model[0] == "A"

    @property
    def dispatches(self) -> bool:
        return self.model[1] == "D"

    @property
    def polls(self) -> bool:
        return self.model[2] == "P"

    @property
    def sizes(self) -> dict[str, int]:
        """Of the pools that its model has."""
        return {pool: size for pool, size in self._asdict().items() if pool != "model" and size}

    def __str__(self) -> str:
        return self.model + "-".join(map(str, self.sizes.values()))


# The paper's sizes, where it gives them.
USUAL = {
    threads.model: threads
    for threads in [
        Threads("SIB", 16),
        Threads("SIP", 1),
        Threads("SDB", 1, 50),
        Threads("SDP", 1, 20),
        Threads("AIB", 4, 0, 4),
        Threads("AIP", 1, 0, 1),
        Threads("ADB", 1, 4, 4),
        Threads("ADP", 1, 4, 4),
    ]
}


def sized(model: str, **sizes: object) -> Threads:
    """Sizes that are left out, or `None`, are the usual ones."""
    usual = USUAL[model]
    given = {pool: size for pool, size in sizes.items() if size is not None}
    for pool, size in given.items():
        if pool not in usual.sizes:
            raise InputError(f"{model} has no pool of {pool}; it has {' and '.join(usual.sizes)}")
        if isinstance(size, bool) or not isinstance(size, int) or not 1 <= size <= MAX_POOL_THREADS:
            raise InputError(f"{pool} must be a whole number from 1 to {MAX_POOL_THREADS:,}, not {size!r}")
    return usual._replace(**given)  # type: ignore[arg-type]


def is_threads_name(name: str) -> bool:
    return bool(re.fullmatch(r"\s*[SA][ID][BP](\d{1,9}(-\d{1,9})*)?\s*", name, re.IGNORECASE))


@lru_cache(maxsize=4096)
def threads_named(name: str) -> Threads:
    if not is_threads_name(name):
        raise InputError(f"{name!r} is not a threading model, such as SIP, SDB1-50 or ADB1-4-4")
    usual, sizes = USUAL[name.strip()[:3].upper()], re.findall(r"\d+", name)
    if sizes and len(sizes) != len(usual.sizes):
        raise InputError(f"{name!r} must give the sizes of {' and '.join(usual.sizes)}, as {usual} does")
    return sized(usual.model, **dict(zip(usual.sizes, map(int, sizes), strict=False)))
