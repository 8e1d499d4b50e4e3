"""A function waits for one of a database's connections, which are a simpy.Resource."""

import simpy

import tailtwin
from tailtwin.sim import Environment


def p99_us(connections):
    env = Environment()
    database = simpy.Resource(env, connections)

    async def lookup(ctx, payload):
        await ctx.work("20us")
        with database.request() as connection:
            await ctx.until(connection)
            await ctx.wait("exp(300us)")
        return b"found"

    scenario = {"functions": {"lookup": {"handler": lookup}}, "load": {"rate": 5000}, "duration": "2s"}
    return tailtwin.Simulation(scenario, {"platform.preset": "ideal"}, env=env).run().latency_us.p99


for connections in (2, 3, 4):
    print(f"{connections} connections: p99 {p99_us(connections):.0f} us")
