"""Follows the `steps` of a function that uses the log, or that passes a position on to one that does."""

from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from tailtwin.model.application import Step
from tailtwin.model.distributions import Distribution, counts, cumulative_shares, sizes
from tailtwin.model.sampler import Draws

_KEYS = 2**53


def drawn_bytes(ctx: Any, size: str | float) -> bytes:
    return b"" if size == "0B" else bytes(_drawn(ctx, sizes, size))


async def follow_steps(steps: list[Step], ctx: Any, payload: bytes = b"") -> None:
    for step in steps:
        if step.chance < 1 and ctx.random() >= step.chance:
            continue
        if step.append is not None:
            await ctx.log.append(drawn_bytes(ctx, step.append), step.tag)
        elif step.read is not None:
            await (ctx.log.read_next if step.read == "head" else ctx.log.check_tail)(tag=step.tag)
        elif step.work is not None:
            await ctx.work(step.work)
        elif step.wait is not None:
            await ctx.wait(step.wait)
        elif step.call is not None:
            await ctx.call(step.call, detach=step.detach, gateway=step.gateway)
        elif step.choice is not None:
            shares = cumulative_shares([option.weight for option in step.choice])
            await follow_steps(step.choice[bisect_right(shares, ctx.random())].body, ctx)
        elif step.repeat is not None and not step.together:
            for _ in range(_drawn(ctx, counts, step.repeat)):
                await follow_steps(step.steps, ctx)
        else:
            rounds = 1 if step.repeat is None else _drawn(ctx, counts, step.repeat)
            await ctx.gather(*[follow_steps(body, ctx) for body in step.bodies * rounds])


def _drawn(ctx: Any, reader: Callable[[Any], Distribution], written: str | float) -> int:
    return _draws(reader, written).at(int(ctx.random() * _KEYS))


@lru_cache(maxsize=4096)
def _draws(reader: Callable[[Any], Distribution], written: str | float) -> Draws:
    return Draws(reader(written))
