"""The conformance suite's function. Its twins in C++, Go and Node.js obey the same orders."""

import asyncio
import os

from tailtwin import CallFailed, InputError


async def obey(ctx, payload):
    verb, _, rest = payload.partition(b" ")
    callee, _, order = rest.partition(b" ")
    match verb:
        case b"echo":
            return rest
        case b"call":
            return b"python " + await ctx.call(callee.decode(), order)
        case b"try":
            try:
                return await ctx.call(callee.decode(), order)
            except (CallFailed, InputError):
                return b"caught"
        case b"both":
            return b"".join(await ctx.gather(*[ctx.call(callee.decode(), order) for _ in range(2)]))
        case b"repeat":
            name = callee.decode()
            for _ in range(int(order)):
                await ctx.call(name, b"echo")
            return b""
        case b"zeros":
            return bytes(int(rest))
        case b"pid":
            return b"%d" % os.getpid()
        case b"exit":
            os._exit(3)
        case b"spin":
            while True:
                pass
    raise ValueError("no such order")


async def draw(ctx, payload):
    return repr(ctx.random()).encode()


_meetings = {}


async def meet(ctx, payload):
    """Returns only once as many calls as the payload says are under way at once."""
    await _meetings.setdefault(payload, asyncio.Barrier(int(payload))).wait()
    return b"met"
