import asyncio
import contextvars
import ctypes
import os
import time
from pathlib import Path

from tailtwin import CallFailed

NAME = contextvars.ContextVar("name", default=b"unset")


async def echo(ctx, payload):
    return payload


def plain(ctx, payload):
    return payload.upper()


async def relay(ctx, payload):
    return await ctx.call("echo", payload)


async def pid(ctx, payload):
    return b"%d" % os.getpid()


async def nap(ctx, payload):
    await asyncio.sleep(float(payload))
    return payload


async def gate(ctx, payload):
    """Waits until a file exists."""
    while not Path(payload.decode()).exists():
        await asyncio.sleep(0.005)


async def broken(ctx, payload):
    raise KeyError("a secret")


async def careful(ctx, payload):
    try:
        return await ctx.call(payload.decode())
    except CallFailed as failure:
        return failure.outcome.encode()


async def endless(ctx, payload):
    while payload != b"stop":
        pass
    return b"%d" % os.getpid()


async def forever(ctx, payload):
    await asyncio.Event().wait()


async def crash(ctx, payload):
    os._exit(3)


async def huge(ctx, payload):
    return bytes(2**24 + 1)


async def vandal(ctx, payload):
    """Writes nonsense into its own channel."""
    if payload == b"rest":
        return b"%d" % os.getpid()
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(address, 16) for address in line.split()[0].split("-"))
        if "memfd:tailtwin" in line and end - start < 2**20:
            ctypes.memset(start, 0x7F, end - start)
    for fd in map(int, os.listdir("/proc/self/fd")):  # noqa: PTH208
        link = Path(f"/proc/self/fd/{fd}")
        if fd > 2 and link.exists() and str(link.readlink()).startswith(("pipe:", "anon_inode:[eventfd]")):
            try:
                os.write(fd, b"\x7f" * (8 if "eventfd" in str(link.readlink()) else 1024))
            except OSError:
                continue
    time.sleep(600)
    return None


async def asyncio_user(ctx, payload):
    assert NAME.get() == b"unset"
    NAME.set(payload)
    both = await asyncio.gather(ctx.call("echo", b"a"), ctx.gather(ctx.call("echo", b"b"), ctx.wait("1ms")))
    assert both == [b"a", [b"b", None]]
    for slow in (ctx.wait("1h"), asyncio.sleep(3600), ctx.gather(ctx.wait("1h"), asyncio.sleep(3600))):
        try:
            async with asyncio.timeout(0.002):
                await slow
        except TimeoutError:
            continue
        raise AssertionError("there was no timeout")
    async with asyncio.TaskGroup() as group:
        upper = group.create_task(asyncio.to_thread(bytes.upper, b"c"))
    await asyncio.sleep(0)

    async def greet(reader, writer):
        writer.write(await reader.readline())
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        writer.write(b"d\n")
        heard = await asyncio.wait_for(reader.readline(), 60)
        writer.close()
    return NAME.get() + upper.result() + heard
