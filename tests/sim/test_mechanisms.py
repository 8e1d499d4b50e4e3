"""Each cost of a platform, alone, shows up in a latency that can be worked out by hand."""

import pytest
from scenarios import answers, arriving, ideal, latencies_us

from tailtwin import Simulation, simulate

NOP = {"f": []}
CALLER = {"f": [{"call": "g"}], "g": []}
SLICED = {"slice": "1ms"}


def alone(functions, platform, **runtime):
    (latency_us,) = latencies_us(ideal(functions, load=arriving(1000), platform=platform, runtime=runtime))
    return latency_us


def test_a_pipe_costs_both_ends_of_each_message():
    pipe = {"pipe": {"send": "1us", "receive": "2us"}}
    assert (alone(NOP, pipe), alone(CALLER, pipe)) == (2 * 3, 6 * 3)


@pytest.mark.parametrize(("size", "latency_us"), [("960B", 0), ("4KB", 2 * (10 + 4))])
def test_a_payload_that_does_not_fit_takes_an_overflow_buffer(size, latency_us):
    functions = {"f": {"steps": [], "input_size": size}}
    assert alone(functions, {"pipe": {"overflow": "10us", "per_kb": "1us"}}) == latency_us


@pytest.mark.parametrize(("waiting", "latency_us"), [("block", 4), ("poll", 0)])
def test_a_ring_rings_its_doorbell_only_for_a_sleeper(waiting, latency_us):
    platform = SLICED | {"ring": {"doorbell": "1us"}}
    latency = alone({"f": [{"work": "50us"}]}, platform, channel="ring", waiting=waiting, gateway="embedded")
    assert latency == 50 + latency_us


def test_what_lies_beyond_a_channel_s_capacity_costs_more():
    functions = {"f": {"steps": [], "input_size": "100KB"}}
    pipe = {"per_kb": "1us", "capacity": "64KB", "per_kb_beyond": "2us"}
    assert alone(functions, {"pipe": pipe}) == 2 * (100 + 2 * 36)


@pytest.mark.parametrize(("size", "latency_us"), [("4KB", 0), ("5KB", 2 * (10 + 5))])
def test_a_payload_that_overflows_an_executor_s_task_costs_as_on_a_pipe(size, latency_us):
    functions = {"f": {"steps": [], "input_size": size}}
    assert alone(functions, {"pipe": {"overflow": "10us", "per_kb": "1us"}}, preset="pyrosome") == latency_us


@pytest.mark.parametrize(("gateway", "hops"), [("remote", 4), ("local", 2), ("embedded", 2)])
def test_the_network_is_crossed_for_each_machine_on_the_way(gateway, hops):
    assert alone(CALLER, {"network": "50us"}, gateway=gateway) == 50 * hops


@pytest.mark.parametrize(("think", "latency_us"), [("0s", 102), ("1ms", 132)])
def test_a_local_generator_waits_for_its_timer_only_if_it_has_slept(think, latency_us):
    load = {"arrivals": "closed", "clients": 1, "think": think, "generator": "local"}
    platform = {"timer_overshoot": "30us", "generator": "1us"}
    result = simulate(ideal({"f": [{"work": "100us"}]}, load=load, platform=platform))
    assert result.latency_us.p50 == pytest.approx(latency_us, rel=0.005)


def test_an_internal_call_can_be_sent_through_the_gateway():
    assert alone(CALLER, {"network": "50us"}, internal_calls="gateway") == 50 * 8


def test_a_node_that_lacks_a_function_falls_back_on_the_gateway():
    groups = {"a": {"services": ["f"]}, "b": {"services": ["g"]}}
    result = simulate(ideal(CALLER, load=arriving(0), groups=groups, platform={"network": "50us"}))
    assert (result.latency_us.max, result.calls.external, result.calls.internal) == (400, 2, 0)


def test_a_new_worker_takes_time_to_start():
    functions = {"f": {"steps": [{"work": "5ms"}], "workers": {"min": 1, "max": 2}}}
    scenario = ideal(functions, load=arriving(0, 0), platform={"worker_start": "800us"})
    assert latencies_us(scenario) == [5000, 5800]


def test_a_wake_up_is_slower_the_longer_the_core_has_idled():
    platform = SLICED | {"wake_slow": [["100us", "10us"], ["1100us", "30us"]]}
    functions = {"f": {"steps": [{"work": "10us"}], "workers": 1}}
    scenario = ideal(functions, load=arriving(50, 670, 9000), platform=platform, runtime={"cores": 1})
    assert latencies_us(scenario) == [20, 30, 40]


def test_halt_polling_makes_wake_ups_fast_after_a_run_of_short_idles():
    platform = SLICED | {
        "wake_fast": "1us",
        "wake_slow": [["1ms", "20us"]],
        "halt_poll_min": "10us",
        "halt_poll_max": "200us",
    }
    load = arriving(*range(100, 1000, 100))
    latencies = latencies_us(
        ideal({"f": [{"work": "5us"}]}, load=load, platform=platform, runtime={"cores": 1})
    )
    assert (latencies[0], latencies[-1]) == (25, 6)


def test_two_threads_share_a_core_in_slices():
    functions = {"f": {"steps": [{"work": "5ms"}], "workers": 2}}
    scenario = ideal(functions, load=arriving(0, 0), platform=SLICED, runtime={"cores": 1})
    assert sorted(latencies_us(scenario)) == [9000, 10_000]


def test_hundreds_of_threads_take_their_slices_in_turn():
    functions = {"f": {"steps": [{"work": "5ms"}], "workers": 300}}
    scenario = ideal(functions, load=arriving(*[0] * 300), platform=SLICED, runtime={"cores": 1})
    assert sorted(latencies_us(scenario)) == [1000 * (4 * 300 + turn) for turn in range(1, 301)]


def test_a_slice_ends_only_at_a_tick_and_each_switch_costs():
    functions = {"f": {"steps": [{"work": "3ms"}], "workers": 2}}
    platform = SLICED | {"tick": "4ms", "context_switch": "2us"}
    scenario = ideal(functions, load=arriving(0, 0), platform=platform, runtime={"cores": 1})
    assert latencies_us(scenario) == [3000, 6002]


def test_a_thread_that_goes_to_sleep_keeps_the_next_waiting():
    functions = {"f": {"steps": [{"work": "100us"}], "workers": 2}}
    platform = SLICED | {"block": "5us"}
    scenario = ideal(functions, load=arriving(0, 0), platform=platform, runtime={"cores": 1})
    assert latencies_us(scenario) == [100, 205]


def test_only_a_thread_that_changes_cores_pays_for_a_migration():
    functions = {"f": {"steps": [{"work": "exp(100us)"}], "workers": 4}}
    load, platform = {"rate": 3000}, SLICED | {"migration": "20us"}
    for cores, is_slower in [(1, False), (2, True)]:
        free, costly = (
            simulate(ideal(functions, load=load, platform=costs, runtime={"cores": cores})).latency_us.mean
            for costs in (SLICED, platform)
        )
        assert (costly > free) == is_slower


def test_a_poller_sees_nothing_while_its_core_is_interrupted():
    platform = SLICED | {"interrupts_per_second": 50, "interrupt": "1ms", "poll": "100ns"}
    runtime = {"cores": 2, "pin": True, "waiting": "poll", "workers": 1}
    latency_us = simulate(ideal(NOP, load={"rate": 1000}, platform=platform, runtime=runtime)).latency_us
    assert latency_us.p50 < 1 < 500 < latency_us.p99


def test_a_light_sleeper_preempts_a_thread_that_has_used_its_slice():
    functions = {"long": [{"work": "50ms"}], "short": [{"wait": "2ms"}, {"work": "5us"}]}
    scenario = ideal(
        functions,
        requests={"both": {"calls": ["long", "short"]}},
        load=arriving(0),
        platform=SLICED | {"tick": "4ms"},
        runtime={"cores": 1},
    )
    assert simulate(scenario).functions["short"].latency_us.max == 2005


def test_hyperthreads_slow_each_other():
    functions = {"f": {"steps": [{"work": "100us"}], "workers": 2}}
    platform = SLICED | {"hyperthreads": True, "hyperthread_speed": 0.625}
    assert (
        latencies_us(ideal(functions, load=arriving(0, 0), platform=platform, runtime={"cores": 2}))
        == [160] * 2
    )
    assert (
        latencies_us(ideal(functions, load=arriving(0, 0), platform=platform, runtime={"cores": 4}))
        == [100] * 2
    )


def test_a_short_search_leaves_a_thread_waiting_while_a_core_idles():
    def mean_us(idle_search):
        platform = SLICED | {"hyperthreads": True, "hyperthread_speed": 1, "idle_search": idle_search}
        platform |= {"pull_chance": 0, "balance_interval": "14ms"}
        functions = {"f": {"steps": [{"work": "exp(100us)"}], "workers": 32}}
        scenario = ideal(functions, load={"rate": 55_000}, platform=platform, runtime={"cores": 8})
        return simulate(scenario, {"duration": "100ms"}).latency_us.mean

    assert mean_us(0) == mean_us(8) < 0.95 * mean_us(1)


def test_pollers_that_share_a_core_take_half_a_round_to_notice_and_idle_in_few_events():
    runtime = {"cores": 2, "pin": True, "waiting": "poll", "workers": 5, "gateway": "embedded"}
    platform = SLICED | {"poll": "10us", "worker": "1ns"}
    simulation = Simulation(
        ideal(NOP, load={"rate": 10}, duration="100s", platform=platform, runtime=runtime)
    )
    result = simulation.run()
    # The I/O thread, alone on its core, takes half a turn to notice the request and again its end.
    assert result.latency_us.mean == pytest.approx(5 * 10 / 2 + 2 * 10 / 2, rel=0.05)
    assert simulation.env.kernel.events < 100 * result.requests.offered


def test_a_poller_burns_its_core():
    scenario = ideal(NOP, load={"rate": 10}, platform=SLICED, runtime={"waiting": "poll"})
    assert simulate(scenario).cpu.busy_cores == pytest.approx(2)


def test_one_epoll_drains_many_messages():
    def cpu_us(*times_us):
        scenario = ideal(
            {"f": {"steps": [], "workers": 10}}, load=arriving(*times_us), platform={"epoll": "1us"}
        )
        return simulate(scenario).cpu.us_per_request

    assert cpu_us(*[0] * 10) < cpu_us(*range(0, 1000, 100)) / 2


def test_the_dispatchers_lock_limits_what_more_io_threads_give():
    def throughput(io_threads):
        load = {"arrivals": "closed", "clients": 64}
        platform = {"dispatch": "1us", "pipe": {"send": "1us", "receive": "1us"}}
        runtime = {"io_threads": io_threads, "cores": 128, "workers": 64}
        return simulate(
            ideal(NOP, load=load, platform=platform, runtime=runtime, duration="20ms")
        ).throughput_rps

    assert throughput(1) == pytest.approx(250_000, rel=0.03)
    assert throughput(16) == pytest.approx(500_000, rel=0.03)


def test_an_event_loop_runs_many_calls_on_one_thread():
    functions = {"f": [{"work": "10us"}, {"wait": "100us"}]}
    scenario = ideal(functions, load=arriving(0, 0, 0), runtime={"preset": "tailtwin", "cores": 1})
    assert [answer.latency_ns for answer in answers(scenario)[0]] == [110_000, 120_000, 130_000]
