"""Retwis, a small Twitter, on durable objects. A request with no payload is for a user drawn at random."""

from typing import Any

from msgspec.json import encode

from tailtwin.model.context import Context

USERS = 10_000
FOLLOWERS = 8
NOTIFIED = 4  # of a poster's followers
POSTS_SHOWN = 8
POSTS_LISTED = 24
PUBLIC = "timeline"


def user_of(ctx: Context, payload: bytes) -> int:
    return int(payload) if payload else int(ctx.random() * USERS)


def new_user(user: int) -> dict[str, Any]:
    followers = [(user + 1237 * step) % USERS for step in range(1, FOLLOWERS + 1)]
    return {"name": f"user{user}", "followers": followers, "posts": 0}


def with_post(timeline: dict[str, Any], post: str) -> dict[str, Any]:
    return {"posts": [post, *timeline.get("posts", [])][:POSTS_LISTED]}


async def login(ctx: Context, payload: bytes) -> bytes:
    user, txn = user_of(ctx, payload), await ctx.store.transaction(readonly=True)
    is_locked = (await txn.get(f"login:{user}")).get("locked", False)
    return encode(None if is_locked else (await txn.get(f"user:{user}") or new_user(user))["name"])


async def profile(ctx: Context, payload: bytes) -> bytes:
    user = user_of(ctx, payload)
    return encode(await ctx.store.get(f"user:{user}") or new_user(user))


async def timeline(ctx: Context, payload: bytes) -> bytes:
    name = PUBLIC if not payload and ctx.random() < 0.25 else f"timeline:{user_of(ctx, payload)}"
    txn = await ctx.store.transaction(readonly=True)
    listed = (await txn.get(name)).get("posts", [])
    return encode([await txn.get(post) for post in listed[:POSTS_SHOWN]])


async def post(ctx: Context, payload: bytes) -> bytes:
    user = user_of(ctx, payload)
    while True:
        txn = await ctx.store.transaction()
        author = await txn.get(f"user:{user}") or new_user(user)
        author["posts"] += 1
        name = f"post:{user}:{author['posts']}"
        txn.put(f"user:{user}", author)
        txn.put(name, {"author": author["name"], "body": f"This is {name}."})
        for follower in author["followers"][:NOTIFIED]:
            txn.put(f"timeline:{follower}", with_post(await txn.get(f"timeline:{follower}"), name))
        if await txn.commit():
            break
    # Everybody writes this one. A poster who loses the race is left off it, as in Boki's Retwis.
    txn = await ctx.store.transaction()
    txn.put(PUBLIC, with_post(await txn.get(PUBLIC), name))
    await txn.commit()
    return encode(name)
