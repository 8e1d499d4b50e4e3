"""The eight threading models as real threads."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import pytest
from live import post

import tailtwin
from tailtwin.policies import Threading
from tailtwin.policies.thread_models import USUAL

FAN_OUT = {
    "front": {
        "steps": [{"work": "10us"}, {"parallel": ["leaf", "leaf", [{"wait": "50us"}, {"call": "leaf"}]]}]
    },
    "leaf": {"steps": [{"work": "10us"}], "workers": 2},
}


async def merging(ctx, payload):
    if payload == b"sleep":
        await asyncio.sleep(0)
    await ctx.work("5us")
    parts = await ctx.gather(
        *[ctx.call("leaf", payload + b"%d" % part) for part in range(3)], ctx.wait("20us")
    )
    return b",".join(parts[:3])


async def upper(ctx, payload):
    return payload.upper()


class Restless(Threading):
    def __init__(self):
        self.names = cycle(["SIP1", "ADB1-2-2", "SDB1-3", "AIP1-1", "SIB3", "ADP1-1-1", "SDP1-2", "AIB2-1"])

    def choose(self, now_ns):
        return next(self.names)


class EachInTurn(Threading):
    arrivals = 0

    def on_arrival(self, call, now_ns):
        self.arrivals += 1

    def choose(self, now_ns):
        return list(USUAL)[max(0, self.arrivals - 1) // 16 % len(USUAL)]


def scenario(threading, functions=FAN_OUT, **tables):
    base = {
        "functions": functions,
        "load": {"rate": 1000, "mix": {"front": 1}},
        "warmup": "0s",
        "duration": "300ms",
    }
    runtime = {"preset": "mutune", "cores": 1} | tables.pop("runtime", {})
    return base | {"runtime": runtime, "policies": {"threading": threading}} | tables


def assert_all_served(result):
    assert result.requests.completed == result.requests.offered > 0
    assert result.functions["leaf"].calls == 3 * result.requests.offered


def test_handlers_fan_out_under_all_eight_models():
    functions = {"front": {"handler": merging}, "leaf": {"handler": upper, "workers": 2}}
    with tailtwin.serve(scenario("SIB", functions)) as server, ThreadPoolExecutor(8) as clients:
        tailtwin.swap(server.control, threading=EachInTurn, force=True)
        for threads in USUAL.values():
            bodies = [b"%d-" % number + b"x" * (number % 2 * 100_000) for number in range(16)]
            for body, answer in zip(
                bodies, clients.map(lambda body: post(server, "front", body), bodies), strict=True
            ):
                assert answer == (200, b",".join(body.upper() + b"%d" % part for part in range(3)))
            assert server.status().threading.calls[str(threads)] == 16
        assert post(server, "front", b"sleep")[0] == 500
        assert "may await only what ctx gives" in server.status().errors["front"]


@pytest.mark.parametrize(
    "groups",
    [{}, {"mid": {"services": ["front"]}, "leaves": {"services": ["leaf"]}}],
    ids=["one node", "leaves apart"],
)
def test_a_thousand_switches_under_load_lose_no_request(groups):
    result = tailtwin.measure(scenario(Restless, groups=groups, duration="700ms"), scale_to_host=True)
    assert result.threading.switches >= 1000 * (result.measurement.scaled_by or 1)
    assert_all_served(result)


def test_mutune_follows_a_crowd():
    table = {"format": 1, "loads_rps": [400, 500], "p99_us": {"SIB1": [1], "SDB1-4": [2, 2]}}
    steps = [{"rate": 100, "duration": "200ms"}, {"rate": 2000, "duration": "100ms"}]
    load = {"arrivals": "stepped", "steps": steps, "even": True}
    result = tailtwin.measure(scenario({"use": "mutune", "table": table}, load=load))
    assert_all_served(result)
    assert result.threading.calls["SDB1-4"] > result.threading.calls["SIB1"] >= 4


def test_a_call_that_times_out_is_answered_and_its_thread_serves_again():
    functions = {"front": {"steps": [{"wait": "20ms"}, {"wait": "1h"}], "timeout": "5ms"}}
    load = {"arrivals": "recorded", "times": ["0ms", "100ms"]}
    result = tailtwin.measure(scenario("SDB1-1", functions, load=load))
    assert (result.requests.failed, result.functions["front"].timed_out, result.saturated) == (2, 2, False)


def test_a_live_mid_tier_is_recorded():
    assert "front" in str(tailtwin.explain(scenario("SDB1-4"), live=True))


def test_a_table_is_trained_live():
    table = tailtwin.train(scenario("SIB"), live=True, loads=[200], threads=["SIB2"]).table
    assert table.source == "measured"
    assert table.p99_us["SIB2"][0] > 70


@pytest.mark.parametrize(
    "runtime", [{"isolation": "sandbox"}, {"gateway": "local", "internal_calls": "gateway"}]
)
def test_what_a_live_mid_tier_cannot_do_is_refused(runtime):
    with pytest.raises(tailtwin.InputError, match="mid-tier"):
        tailtwin.measure(scenario("SIB", runtime=runtime))
