"""Runtimes with no engine, and services whose workers share threads."""

import pytest
from scenarios import arriving, ideal

from tailtwin import InputError, simulate


def chain(preset, nodes=1, **platform):
    return {
        "duration": "50ms",
        "warmup": "0s",
        "functions": {
            "front": {"steps": [{"call": "back"}, {"call": "back", "detach": True}]},
            "back": {"steps": []},
        },
        "load": {"arrivals": "constant", "rate": 1000},
        "runtime": {"preset": preset, "nodes": nodes, "workers": 4},
        "platform": {"preset": "ideal"} | platform,
    }


def test_an_rpc_goes_straight_to_its_server():
    result = simulate(chain("rpc", overlay={"send": "10us"}, handoff="1us", proxy="1ms"))
    assert (result.calls.external, result.calls.internal) == (50, 100)
    # Two calls are each handed in and out; one goes there and back; the detached one is sent.
    assert result.latency_us.mean == pytest.approx(2 * 4 + 2 * 10 + 10)


def test_an_rpc_to_another_node_crosses_the_network():
    alone, spread = (simulate(chain("rpc", nodes, network="100us")) for nodes in (1, 4))
    assert alone.latency_us.max == pytest.approx(400)
    assert spread.latency_us.max == pytest.approx(600)
    assert spread.requests.completed == 50


def test_openfaas_passes_every_call_through_two_proxies_each_way():
    result = simulate(chain("openfaas", proxy="10us", network="100us"))
    assert (result.calls.external, result.calls.internal) == (150, 0)
    assert result.latency_us.mean == pytest.approx(2 * (4 * 10 + 4 * 100))


@pytest.mark.parametrize("preset", ["rpc", "openfaas"])
def test_timeouts_retries_and_growing_pools_lose_no_request(preset):
    scenario = chain(preset, nodes=2) | {"platform": {}}
    scenario["functions"]["back"] = {"steps": [{"work": "exp(300us)"}], "timeout": "500us", "retries": 1}
    requests = simulate(scenario, {"runtime.workers": {"min": 0}, "duration": "1s"}).requests
    assert requests.failed and requests.completed + requests.failed == requests.offered


def test_there_is_no_engine_to_pin():
    with pytest.raises(InputError, match="no engine to pin"):
        simulate(chain("rpc"), {"runtime.pin": True})


@pytest.mark.parametrize(("workers", "threads"), [(8, 1), (9, 2), (32, 4)])
def test_a_pool_has_a_thread_for_every_few_workers(workers, threads):
    function = {"steps": [{"work": "1ms"}], "workers": {"min": 1, "max": workers, "per_thread": 8}}
    load = {"arrivals": "closed", "clients": 64}
    scenario = chain("nightcore") | {"functions": {"f": function}, "load": load, "warmup": "100ms"}
    assert simulate(scenario, {"policies.concurrency": "unlimited"}).cpu.busy_cores == pytest.approx(threads)


def test_an_rpc_server_reaches_an_engine_only_through_the_gateway():
    groups = {"near": {"services": ["f"], "runtime": {"preset": "rpc"}}, "far": {"services": ["g"]}}
    scenario = ideal({"f": [{"call": "g"}], "g": []}, load=arriving(0), groups=groups)
    with pytest.raises(InputError, match='internal_calls = "gateway"'):
        simulate(scenario)
    assert simulate(scenario, {"groups.near.runtime.internal_calls": "gateway"}).requests.completed == 1


def test_the_threads_of_servers_count_toward_the_limit():
    functions = {f"f{number}": {"steps": [{"work": "1us"}]} for number in range(20)}
    runtime = {"preset": "openfaas", "nodes": 1000, "cores": 256}
    with pytest.raises(InputError, match="would start with 5,140,000 threads"):
        simulate({"functions": functions, "load": {"mix": {"f0": 1}}, "runtime": runtime})
