"""Producers and consumers of one queue."""

from tailtwin.model.context import Context

MESSAGE_BYTES = 1024


async def produce(ctx: Context, payload: bytes) -> None:
    await ctx.queue("jobs").push(payload or bytes(MESSAGE_BYTES))


async def consume(ctx: Context, payload: bytes) -> bytes:
    message = await ctx.queue("jobs").pop(timeout="10ms")
    if message is None:
        return b""
    await ctx.work("20us")
    await message.ack()
    return message.data
