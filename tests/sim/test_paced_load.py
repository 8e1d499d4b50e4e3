import pytest

from tailtwin import InputError, Simulation, simulate


def paced(wait="1ms", rate=1000, connections=4, **pacing):
    return {
        "duration": "200ms",
        "warmup": "0s",
        "functions": {"f": {"workers": 100, "steps": [{"wait": wait}]}},
        "load": {"arrivals": "paced", "rate": rate, "connections": connections, "pacing": pacing},
        "platform": {"preset": "ideal"},
    }


def starts_us(scenario):
    simulation, starts = Simulation(scenario), []
    simulation.on_answer(lambda answer: starts.append(answer.due_ns / 1000))
    simulation.run()
    return sorted(starts)


def test_connections_take_even_turns_by_default():
    assert starts_us(paced())[:6] == [0, 1000, 2000, 3000, 4000, 5000]


def test_threads_send_together_and_a_stagger_wraps_round():
    """A round takes 6 ms, so starts at 0, 5 and 10 ms fall at 0, 5 and 4 ms."""
    starts = starts_us(paced(connections=6, threads=2, stagger="5ms"))
    assert starts[:8] == [0, 0, 4000, 4000, 5000, 5000, 6000, 6000]


def test_a_connection_has_one_request_out_and_falling_behind_is_saturation():
    from_due, from_send = (simulate(paced("8ms", timed_from=start)) for start in ("due", "send"))
    assert from_due.saturated and from_send.saturated
    assert from_send.throughput_rps == pytest.approx(500, rel=0.05)
    assert from_send.latency_us.max == pytest.approx(8000, rel=0.01)
    assert from_due.latency_us.max > 90_000


@pytest.mark.parametrize(("start", "latency_us"), [("due", 1700), ("send", 1200)])
def test_lateness_counts_only_from_when_a_request_was_due_and_transit_always(start, latency_us):
    result = simulate(paced(lateness="500us", transit="200us", timed_from=start))
    assert result.latency_us.mean == pytest.approx(latency_us)
    assert result.requests.completed == result.requests.offered == 200


def test_other_arrivals_leave_the_connections_behind():
    assert not simulate(paced("8ms", timed_from="send"), {"load.arrivals": "poisson"}).saturated
    with pytest.raises(InputError, match="a paced load needs connections"):
        simulate(paced(), {"load.connections": None})
