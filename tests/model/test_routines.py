import pytest

from tailtwin import InputError, load_scenario, simulate


def using(steps, **routines):
    return {
        "duration": "100ms",
        "routines": routines,
        "functions": {"f": {"steps": steps}},
        "load": {"arrivals": "constant", "rate": 100},
        "platform": {"preset": "ideal"},
    }


def test_a_routine_stands_for_its_steps_and_can_be_set():
    scenario = using(
        [{"do": "both"}, {"do": "get", "repeat": 3}],
        get=[{"wait": "100us"}],
        both=[{"work": "10us"}, {"do": "get"}],
    )
    assert simulate(scenario).latency_us.mean == pytest.approx(410)
    assert simulate(scenario, {"routines.get.0.wait": "1us"}).latency_us.mean == pytest.approx(14)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        (using([{"do": "gett"}], get=[]), "functions.f: unknown routine 'gett'; did you mean 'get'"),
        (using([], a=[{"do": "b"}], b=[{"do": "a"}]), "a -> b -> a never end"),
        (using([], a=[{"wait": "5"}]), r"routines\.a\[0\]\.wait"),
        (using([], a="5us"), "routines.a: expected a list"),
        (using([{"do": "a", "work": "1us"}], a=[]), "not work"),
        (using([], **{f"r{n}": [{"do": f"r{n + 1}"}] * 50 for n in range(9)}, r9=[]), "over 100,000 steps"),
    ],
)
def test_a_bad_routine_is_named(scenario, message):
    with pytest.raises(InputError, match=message):
        load_scenario(scenario)
