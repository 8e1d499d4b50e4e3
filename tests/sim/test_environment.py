import pytest
import simpy
from scenarios import arriving, ideal

from tailtwin import InputError, Simulation
from tailtwin.sim import Environment


def one_request():
    return Simulation(ideal({"f": [{"work": "10us"}]}, load=arriving(5)))


def test_it_is_a_simpy_environment_that_rounds_to_nanoseconds():
    env = Environment()
    assert isinstance(env, simpy.Environment)
    env.run(until=env.timeout(2.6))
    assert env.now == 3


def test_peek_and_step_see_both_queues():
    env = one_request().env
    env.timeout(7000)
    times = set()
    while env.peek() < 20_000:
        env.step()
        times.add(env.now)
    assert times == {0, 5000, 7000, 15_000}


def test_run_until_stops_between_compiled_events():
    simulation = one_request()
    simulation.env.run(until=10_000)
    assert (simulation.env.now, simulation.in_flight) == (10_000, 1)
    assert simulation.run().latency_us.max == 10


def test_events_at_one_time_run_in_the_order_of_their_scheduling():
    simulation, log = one_request(), []
    env = simulation.env
    simulation.on_answer(lambda answer: log.append("answer"))
    env.timeout(15_000).callbacks.append(lambda event: log.append("before"))
    env.run(until=10_000)
    env.timeout(5000).callbacks.append(lambda event: log.append("after"))
    simulation.run()
    assert log == ["before", "answer", "after"]


def test_an_environment_serves_one_run():
    with pytest.raises(InputError, match="of its own"):
        Simulation("w1", env=one_request().env)
