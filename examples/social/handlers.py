"""A small social network, which keeps its data in the Redis at REDIS_URL."""

import json
import os
import re

import redis.asyncio

USERS, FOLLOWERS, PAGE, KEPT = 200, 10, 10, 100

store = redis.asyncio.from_url(os.environ.get("REDIS_URL", "redis://127.0.0.1:6379"), max_connections=4096)


def asked(ctx, payload):
    """The load generator sends no body, so a user is then drawn."""
    return json.loads(payload) if payload else {"user": int(ctx.random() * USERS), "text": "hello @7 and @42"}


async def compose(ctx, payload):
    post = asked(ctx, payload)
    mentioned = [int(user) for user in re.findall(r"@(\d+)", post["text"])]
    post_id, followers = await ctx.gather(
        ctx.call("save", json.dumps(post).encode()), ctx.call("followers", b"%d" % post["user"])
    )
    await ctx.call("deliver", json.dumps([int(post_id), [*json.loads(followers), *mentioned]]).encode())
    return post_id


async def timeline(ctx, payload):
    post_ids = await store.lrange(f"timeline:{asked(ctx, payload)['user']}", 0, PAGE - 1)
    return await ctx.call("posts", b" ".join(post_ids))


async def follow(ctx, payload):
    order = json.loads(payload) if payload else None
    user = order["user"] if order else int(ctx.random() * USERS)
    follower = order["follower"] if order else (user + 1 + int(ctx.random() * FOLLOWERS)) % USERS
    await store.sadd(f"followers:{user}", follower)


async def followers(ctx, payload):
    return json.dumps([int(user) for user in await store.smembers(b"followers:" + payload)]).encode()


async def save(ctx, payload):
    post_id = await store.incr("posts")
    await store.set(f"post:{post_id}", payload)
    return b"%d" % post_id


async def deliver(ctx, payload):
    post_id, readers = json.loads(payload)
    async with store.pipeline(transaction=False) as batch:
        for reader in set(readers):
            batch.lpush(f"timeline:{reader}", post_id).ltrim(f"timeline:{reader}", 0, KEPT - 1)
        await batch.execute()


async def posts(ctx, payload):
    found = await store.mget([b"post:" + post_id for post_id in payload.split()]) if payload else []
    return b"[" + b",".join(found) + b"]"
