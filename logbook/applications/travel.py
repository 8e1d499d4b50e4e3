"""A travel booking: a room and a seat are taken together or not at all, and exactly once."""

from typing import Any

from msgspec.json import decode, encode

from tailtwin.logbook.errors import Aborted
from tailtwin.model.context import Context

PLACES = 100
STOCK = 1000  # of each hotel and each flight, at first


async def search(ctx: Context, payload: bytes) -> bytes:
    place = payload.decode() or str(await ctx.flow.once(lambda: int(ctx.random() * PLACES)))
    return encode({table: await ctx.flow.read(table, place, STOCK) for table in ("rooms", "seats")})


async def book(ctx: Context, payload: bytes) -> bytes:
    """The payload is `{"id": ..., "hotel": ..., "flight": ...}`. An order sent twice is booked once."""
    order: dict[str, Any] = decode(payload or b"{}")
    id = await ctx.flow.start(order.get("id"))
    order = order or await ctx.flow.once(
        lambda: {key: int(ctx.random() * PLACES) for key in ("hotel", "flight")}
    )

    async def reserve() -> None:
        await ctx.flow.call("take_room", str(order["hotel"]).encode())
        await ctx.flow.call("take_seat", str(order["flight"]).encode())
        await ctx.flow.write("orders", id, order)

    try:
        await ctx.flow.transact(reserve)
    except Aborted:
        return b"sold out"
    return b"booked"


async def take_room(ctx: Context, hotel: bytes) -> None:
    await _take(ctx, "rooms", hotel.decode())


async def take_seat(ctx: Context, flight: bytes) -> None:
    await _take(ctx, "seats", flight.decode())


async def _take(ctx: Context, table: str, place: str) -> None:
    left = await ctx.flow.read(table, place, STOCK)
    if not left:
        raise Aborted
    await ctx.flow.write(table, place, left - 1)
