"""Spans that make no tree give the right tree all the same, and a count of what was mended."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jaeger_samples import UNCONTENDED, imported, record, replayed_rows, span, steps, traced

from tailtwin import replay
from tailtwin.model.reading import deploy

ROOT, CHILD = record(1, None, "a", 0, 100), record(2, 1, "b", 20, 80)
A_CALLS_B = [{"work": "20us"}, {"call": "b"}, {"work": "20us"}]
LARGE = 10_000


@pytest.mark.parametrize(
    ("records", "repairs"),
    [
        ([CHILD, ROOT], {}),
        ([ROOT, CHILD, CHILD], {"duplicate_span": 1}),
        ([ROOT, record(2, 1, "b", 20, None), CHILD], {"duplicate_span": 1}),
        ([record(1, 1, "a", 0, 100), CHILD], {"own_parent": 1, "no_root": 1}),
        ([ROOT, record(2, 2, "b", 20, 80)], {"own_parent": 1}),
        ([record(1, 2, "a", 0, 100), CHILD], {"parent_cycle": 1, "no_root": 1}),
        ([CHILD, record(1, 2, "a", 0, 100, follows=True)], {"parent_cycle": 1, "no_root": 1}),
        ([ROOT, record(2, 9, "b", 20, 80)], {"missing_parent": 1}),
        ([record(1, 9, "a", 0, 100), CHILD], {"missing_parent": 1, "no_root": 1}),
        ([ROOT, record(1, None, "b", 20, 80)], {"reused_span_id": 1}),
    ],
)
def test_the_tree_is_mended(tmp_path, records, repairs):
    result = imported(tmp_path, records)
    assert (steps(result, "a"), result.mix, result.repairs) == (A_CALLS_B, {"a": 1}, repairs)
    assert result.records == len(records)


def test_several_roots_are_several_requests_and_give_no_latency(tmp_path):
    result = imported(tmp_path, [ROOT, record(2, None, "b", 20, 80)])
    assert (result.mix, result.repairs) == ({"a": 1, "b": 1}, {"several_roots": 1})
    assert (result.rooted_traces, result.root_latency_us.p50) == (0, None)


def test_an_orphan_outside_the_root_keeps_its_load_but_is_not_waited_for(tmp_path):
    result = imported(tmp_path, [ROOT, record(2, 9, "b", 90, 105)])
    assert steps(result, "a") == [{"work": "90us"}, {"call": "b", "detach": True}, {"work": "10us"}]


def test_client_and_server_may_share_an_id(tmp_path):
    halves = [record(2, 1, "b", 30, 70, "server"), record(2, 1, "a", 20, 80, "client")]
    result = imported(tmp_path, [ROOT, *halves, record(3, 2, "c", 40, 70)])
    assert steps(result, "a") == [{"work": "20us"}, {"wait": "20us"}, {"call": "b"}, {"work": "20us"}]
    assert steps(result, "b") == [{"work": "10us"}, {"call": "c"}]
    assert result.repairs == {"shared_span_id": 1}


@pytest.mark.parametrize(("end", "repair"), [(None, "no_duration"), (5, "end_before_start")])
def test_a_span_with_no_usable_duration_covers_its_children(tmp_path, end, repair):
    result = imported(tmp_path, [ROOT, record(2, 1, "b", 20, end), record(3, 2, "c", 30, 80)])
    assert (steps(result, "a"), result.repairs) == (A_CALLS_B, {repair: 1})
    assert steps(result, "b") == [{"work": "10us"}, {"call": "c"}]


def test_a_span_with_no_start_begins_with_its_parent(tmp_path):
    result = imported(tmp_path, [ROOT, CHILD | {"startTime": None}])
    assert (steps(result, "a"), result.repairs) == ([{"call": "b"}, {"work": "40us"}], {"no_start": 1})


@pytest.mark.parametrize(("skew", "repair"), [(-5000, "starts_before_parent"), (5000, "ends_after_parent")])
def test_clock_skew_changes_nothing(tmp_path, skew, repair):
    server = span("b", 30 + skew, 70 + skew, span("b:db", 40 + skew, 70 + skew, kind="client"), kind="server")
    result = imported(tmp_path, span("a", 0, 100, span("a:get", 20, 80, server, kind="client")))
    assert steps(result, "a") == [{"work": "20us"}, {"wait": "20us"}, {"call": "b"}, {"work": "20us"}]
    assert (steps(result, "b"), result.repairs) == ([{"work": "10us"}, {"wait": "30us"}], {repair: 1})


def test_a_span_with_no_service_is_kept(tmp_path):
    result = imported(tmp_path, span("", 0, 10))
    assert (result.services, result.mix, result.repairs) == (0, {"unnamed": 1}, {"no_service": 1})


def test_times_of_zero_are_real(tmp_path):
    result = imported(tmp_path, span("a", 0, 0, span("b", 0, 0)))
    assert (steps(result, "a"), steps(result, "b"), result.repairs) == ([{"call": "b"}], [], {})


def chain(name_at):
    return [record(at + 1, at or None, name_at(at), at, 2 * LARGE - at) for at in range(LARGE)]


def test_a_deep_chain_of_inner_spans_is_one_function(tmp_path):
    assert steps(imported(tmp_path, chain(lambda at: "a")), "a") == [{"work": "20ms"}]


@pytest.mark.parametrize(
    "name_at", [lambda at: f"s{at}", lambda at: "ab"[at % 2]], ids=["distinct", "recursive"]
)
def test_a_deep_chain_keeps_its_calls(tmp_path, name_at):
    result = replay(traced(tmp_path, chain(name_at)), set=UNCONTENDED)
    assert (result.calls.internal, result.latency_us.max) == (LARGE - 1, 2 * LARGE)


def test_a_wide_fan_out_to_one_function_is_one_step(tmp_path):
    result = imported(tmp_path, span("a", 0, 100, *[span("b", 0, 100)] * LARGE))
    assert steps(result, "a") == [{"repeat": LARGE, "together": True, "steps": [{"call": "b"}]}]


def test_a_wide_fan_out_to_distinct_functions_is_parallel(tmp_path):
    callees = [span(f"s{at}", 0, 100, span(f"s{at}:db", 0, 100, kind="client")) for at in range(LARGE)]
    result = replay(traced(tmp_path, span("a", 0, 100, *callees)), set=UNCONTENDED)
    assert (result.calls.internal, result.latency_us.max) == (LARGE, 100)


ANY_RECORD = st.builds(
    record,
    span_id=st.integers(1, 12),
    parent_id=st.none() | st.integers(1, 4) | st.integers(1, 13),
    name=st.sampled_from(["a", "a:x", "b", "c:y_client", ""]),
    start=st.integers(0, 60),
    end=st.none() | st.integers(0, 120),
    kind=st.sampled_from([None, None, "client", "server", "producer", "consumer"]),
    follows=st.sampled_from([False, False, False, True]),
)


ANY_TRACES = st.lists(st.lists(ANY_RECORD, min_size=1, max_size=25), min_size=1, max_size=8)


@settings(max_examples=40)
@given(ANY_TRACES)
def test_any_records_replay_in_their_recorded_time(tmp_path_factory, traces):
    folder = tmp_path_factory.mktemp("any")
    for row in replayed_rows(folder, traced(folder, *traces)):
        assert row["outcome"] == "completed"
        assert row["recorded_us"] in (None, row["replayed_us"])


@settings(max_examples=20)
@given(ANY_TRACES, st.sampled_from([1, 7]), st.booleans())
def test_any_records_give_a_scenario_with_as_many_calls(tmp_path_factory, traces, copies, steps_only):
    result = imported(tmp_path_factory.mktemp("any"), *traces * copies, steps_only=steps_only)
    visits, requests = deploy(result.scenario).graph.visits, sum(result.mix.values())
    recorded = {name: function.calls / requests for name, function in result.functions.items()}
    assert visits == pytest.approx(recorded, rel=0.05)


def test_a_cycle_through_thousands_of_functions_keeps_its_mean_calls(tmp_path):
    ring = [span(f"s{at}", 0, 9, span(f"s{(at + 1) % 2500}", 0, 5)) for at in range(2500)]
    assert deploy(imported(tmp_path, *ring).scenario).graph.calls_per_request == pytest.approx(2)
