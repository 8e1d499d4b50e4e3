"""Finds worker pools that wait for each other, from what either world says that each is waiting for."""

from collections import defaultdict
from typing import Literal, NamedTuple


class Place(NamedTuple):
    kind: Literal["pool", "call", "relay"]  # A relay is a call on its way through the gateway.
    service: str
    owner: int  # these two tell it from the others of its kind
    number: int


Waits = dict[Place, list[Place]]


def find_cycle(waits: Waits) -> list[str] | None:
    """The services of a cycle that nothing will break, with the first repeated at the end."""
    if not (stuck := _stuck(waits)):
        return None
    place = next(iter(stuck))
    path: dict[Place, int] = {}
    while place not in path:
        path[place] = len(path)
        place = next(filter(stuck.__contains__, waits[place]))
    cycle = [waiter.service for waiter in list(path)[path[place] :]]
    names = [name for position, name in enumerate(cycle) if name != cycle[position - 1]] or cycle[:1]
    return [*names, names[0]]


def _stuck(waits: Waits) -> dict[Place, int]:
    """A call is stuck if anything that it waits for is; a pool, if all of its running calls are."""
    waiters_of = defaultdict(list)
    for waiter, all_awaited in waits.items():
        for awaited in all_awaited:
            waiters_of[awaited].append(waiter)
    # Start from everything, with how much must move before it can, and strike out what does.
    stuck = {
        waiter: 1 if waiter.kind == "pool" else len(all_awaited) for waiter, all_awaited in waits.items()
    }
    moving = [place for place in waiters_of if place not in stuck]
    while moving:
        for waiter in filter(stuck.__contains__, waiters_of[moving.pop()]):
            stuck[waiter] -= 1
            if not stuck[waiter]:
                del stuck[waiter]
                moving.append(waiter)
    return stuck
