import asyncio

import pytest
import simpy
from scenarios import arriving, ideal, latencies_us

from tailtwin import InputError, Simulation, simulate
from tailtwin.sim import Environment


def test_a_handler_waits_on_a_simpy_resource():
    env = Environment()
    lock = simpy.Resource(env, 1)

    async def f(ctx, payload):
        with lock.request() as turn:
            await ctx.until(turn)
            await ctx.wait("100us")

    result = Simulation(ideal({"f": {"handler": f}}, load=arriving(0, 0, 0)), env=env).run()
    assert (result.latency_us.mean, result.latency_us.max) == (200, 300)


def test_handlers_and_steps_call_each_other():
    async def middle(ctx, payload):
        await ctx.work("5us")
        await ctx.gather(ctx.call("leaf"), ctx.wait("20us"))

    functions = {"f": [{"call": "middle"}], "middle": {"handler": middle}, "leaf": [{"work": "10us"}]}
    assert latencies_us(ideal(functions, load=arriving(0, mix={"f": 1}))) == [25]


def test_awaiting_asyncio_is_refused_with_the_reason():
    async def f(ctx, payload):
        await asyncio.sleep(0)

    with pytest.raises(InputError, match="only what ctx gives"):
        simulate(ideal({"f": {"handler": f}}, load=arriving(0)))
