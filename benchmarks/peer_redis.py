"""Retwis and the queue on Redis, as handlers for the same engine.

The client is far leaner than redis-py: one connection, hiredis's parser, and one write for each turn of the
loop. Each request makes as few round trips as Redis allows.
"""

import asyncio
import os
from collections import deque

import hiredis
from msgspec.json import decode, encode

from tailtwin.logbook.applications import retwis

# Set each key to its new value, if every one still has its old.
SWAP = """
for i, key in ipairs(KEYS) do if (redis.call('GET', key) or '') ~= ARGV[i] then return 0 end end
for i, key in ipairs(KEYS) do redis.call('SET', key, ARGV[#KEYS + i]) end
return 1
"""


class Client(asyncio.Protocol):
    def __init__(self):
        self.reader, self.waiting, self.unsent, self.opening = hiredis.Reader(), deque(), [], None

    def __call__(self, *command):
        loop = asyncio.get_running_loop()
        if self.opening is None:
            self.opening = loop.create_task(
                loop.create_connection(lambda: self, "127.0.0.1", os.environ["PEER_REDIS_PORT"])
            )
        elif not self.unsent:
            loop.call_soon(self.flush)
        self.unsent.append(hiredis.pack_command(command))
        self.waiting.append(answer := loop.create_future())
        return answer

    def connection_made(self, transport):
        self.transport = transport
        self.flush()

    def flush(self):
        self.transport.write(b"".join(self.unsent))
        self.unsent.clear()

    def data_received(self, data):
        self.reader.feed(data)
        while (reply := self.reader.gets()) is not False:
            answer = self.waiting.popleft()
            answer.set_exception(reply) if isinstance(reply, Exception) else answer.set_result(reply)


redis = Client()


def loaded(text):
    return decode(text) if text else {}


async def swap(keys, old, new):
    return await redis("EVAL", SWAP, len(keys), *keys, *[text or b"" for text in old], *map(encode, new))


async def login(ctx, payload):
    user = retwis.user_of(ctx, payload)
    state, account = map(loaded, await redis("MGET", f"login:{user}", f"user:{user}"))
    return encode(None if state.get("locked") else (account or retwis.new_user(user))["name"])


async def profile(ctx, payload):
    user = retwis.user_of(ctx, payload)
    return encode(loaded(await redis("GET", f"user:{user}")) or retwis.new_user(user))


async def timeline(ctx, payload):
    name = (
        retwis.PUBLIC if not payload and ctx.random() < 0.25 else f"timeline:{retwis.user_of(ctx, payload)}"
    )
    listed = loaded(await redis("GET", name)).get("posts", [])[: retwis.POSTS_SHOWN]
    return encode(list(map(loaded, await redis("MGET", *listed))) if listed else [])


async def post(ctx, payload):
    user = retwis.user_of(ctx, payload)
    while True:
        author = loaded(text := await redis("GET", f"user:{user}")) or retwis.new_user(user)
        author["posts"] += 1
        name = f"post:{user}:{author['posts']}"
        lists = [f"timeline:{follower}" for follower in author["followers"][: retwis.NOTIFIED]]
        old = await redis("MGET", *lists)
        new = [author, {"author": author["name"], "body": f"This is {name}."}]
        new += [retwis.with_post(loaded(text), name) for text in old]
        if await swap([f"user:{user}", name, *lists], [text, None, *old], new):
            break
    public = await redis("GET", retwis.PUBLIC)
    await swap([retwis.PUBLIC], [public], [retwis.with_post(loaded(public), name)])
    return encode(name)


async def queue_round(ctx, payload):
    await redis("XADD", "jobs", "*", "data", bytes(1024))
    streams = await redis("XREADGROUP", "GROUP", "all", "one", "COUNT", 1, "STREAMS", "jobs", ">")
    await redis("XACK", "jobs", "all", streams[0][1][0][0])
