"""Alibaba's call graphs and the Azure Functions tables, whose rows are not spans."""

import pytest
from jaeger_samples import UNCONTENDED, steps

from tailtwin import import_traces, replay, simulate
from tailtwin.model.errors import InputError
from tailtwin.traces import azure

OF_2021 = ",traceid,timestamp,rpcid,um,rpctype,dm,interface,rt"
OF_2022 = "timestamp,traceid,service,rpc_id,rpctype,um,uminstanceid,interface,dm,dminstanceid,rt"
DURATIONS = "HashOwner,HashApp,HashFunction,Average,Count"
COUNTS = "HashOwner,HashApp,HashFunction,Trigger,540,541.0,542"


def table(folder, *lines, name="table.csv"):
    (folder / name).write_text("\n".join(lines))
    return folder / name


def calls_2022(folder, *calls):
    """Each call is its start, path, caller, callee and time."""
    rows = [f"{start},T_1,S_1,{path},rpc,{um},u,,{dm},d,{rt}.0" for start, path, um, dm, rt in calls]
    return table(folder, OF_2022, *rows)


def test_the_two_rows_of_a_call_are_one_hop_and_fill_in_each_others_names(tmp_path):
    rows = ["0,t,100,0.1,(?),http,A,,10", "1,t,102,0.1.1,A,rpc,(?),,6", "2,t,102,0.1.1,(?),rpc,B,,-4"]
    result = import_traces(table(tmp_path, OF_2021, *rows))
    assert (result.traces, result.records, result.services, result.repairs) == (
        1,
        3,
        2,
        {"name_from_twin": 1},
    )
    assert steps(result, "A") == [{"work": "2ms"}, {"wait": "2ms"}, {"call": "B"}, {"work": "2ms"}]
    assert steps(result, "B") == [{"work": "4ms"}]


def test_a_message_is_not_waited_for(tmp_path):
    result = import_traces(table(tmp_path, OF_2021, "0,t,100,0,(?),http,A,,10", "1,t,102,0.1,A,mq,B,,-5"))
    assert steps(result, "A") == [{"work": "2ms"}, {"call": "B", "detach": True}, {"work": "8ms"}]


TOP, B, C = (0, "0", "USER", "A", 10), (0, "0.1", "A", "B", 4), (4, "0.10", "A", "C", 6)


@pytest.mark.parametrize(
    ("calls", "repairs"),
    [
        ([C, B, TOP], {}),
        ([TOP, B, B, C], {"duplicate_span": 1}),
        ([TOP, B, (4, "0.1", "A", "C", 6)], {"reused_span_id": 1}),
        ([TOP, B, (4, "0.2,0.3", "A", "C", 6)], {"comma_in_rpc_id": 1}),
        ([TOP, B, (4, "0.2.123456789", "A", "C", 6)], {"missing_parent": 1}),
        ([B, C], {"missing_parent": 1, "no_root": 1, "implied_caller": 1}),
    ],
)
def test_paths_make_the_tree(tmp_path, calls, repairs):
    result = import_traces(calls_2022(tmp_path, *calls))
    assert (steps(result, "A"), result.repairs) == ([{"call": "B"}, {"call": "C"}], repairs)
    assert (result.records, result.services) == (len(calls), 3)


def test_a_time_of_0_ms_is_assumed_and_said(tmp_path):
    result = replay(calls_2022(tmp_path, TOP, (3, "0.1", "A", "B", 0)), set=UNCONTENDED)
    assert (result.latency_us.max, result.functions["B"].latency_us.max) == (10_000, 500)
    assert result.repairs == {"under_a_millisecond": 1} and "0 ms took 0.5 ms" in str(result)


def test_azure_2021_arrives_at_its_end_less_its_duration(tmp_path):
    rows = ["app,func,end_timestamp,duration", "a,f,5.0,4.0", "b,f,3.5,0.5", "a,f,5.25,0.25"]
    result = replay(table(tmp_path, *rows), set=UNCONTENDED)
    assert (result.traces, result.records, result.services) == (None, 3, 2)
    assert (result.duration_s, result.latency_us.max) == (pytest.approx(4, 1e-3), 4e6)


def test_azure_2019_joins_counts_to_durations(tmp_path):
    table(tmp_path, COUNTS, "o,a,f,http,30,0,60", "o,a,g,timer,1,1,", name="counts.csv")
    table(tmp_path, DURATIONS, "o,a,f,100.0,90", "o,a,f,7,1", name="durations.csv")
    result = import_traces(tmp_path)
    assert (result.records, result.mix) == (4, {"a_f": 90, "a_g": 2})
    assert result.repairs == {"no_duration": 2, "repeated_function": 1}
    assert simulate(result.scenario, UNCONTENDED).latency_us.max == 100_000


def test_too_many_invocations_are_thinned_and_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(azure, "MAX_INVOCATIONS", 1000)
    result = import_traces(table(tmp_path, COUNTS, "o,a,f,http,3000000,0,0", "o,a,g,http,0,0,1000000"))
    assert sum(result.mix.values()) + result.repairs["thinned_invocation"] == 4_000_000
    assert result.mix["a_f"] / result.mix["a_g"] == pytest.approx(3, 0.3)


def test_minutes_in_full_width_digits_are_the_same_minutes(tmp_path):
    wide = COUNTS.replace("542", "".join(chr(ord(digit) + 0xFEE0) for digit in "542"))
    results = [import_traces(table(tmp_path, header, "o,a,f,http,30,0,60")) for header in (COUNTS, wide)]
    assert [result.mix for result in results] == [{"a_f": 90}] * 2
    assert results[0].scenario["load"] == results[1].scenario["load"]


@pytest.mark.parametrize("minute", ["1.440", '"1,440"', "1441", "2.5"])
def test_a_header_that_is_no_minute_is_refused_and_not_dropped(tmp_path, minute):
    with pytest.raises(InputError, match="is not a minute of the day"):
        import_traces(table(tmp_path, COUNTS.replace("542", minute), "o,a,f,http,30,0,60"))


def invocations(folder, separator, *durations):
    rows = [["a", "f", str(1000 * (at + 1)), duration] for at, duration in enumerate(durations)]
    return table(folder, *map(separator.join, [["app", "func", "end_timestamp", "duration"], *rows]))


@pytest.mark.parametrize(
    ("separator", "durations"),
    [(";", ["90.640", "0.125"]), (";", ["90,640", "1,5"]), ("\t", ["90.640", "7"]), (",", ["90.640", "7"])],
)
def test_three_decimals_are_read_where_the_mark_is_clear(tmp_path, separator, durations):
    result = replay(invocations(tmp_path, separator, *durations), set=UNCONTENDED)
    assert result.latency_us.max == 90_640_000


@pytest.mark.parametrize(
    ("separator", "durations"),
    [(";", ["90.640", "7"]), (";", ["90,640", "7"]), (";", ["90.640", "1,5"]), ("\t", ["90.640", "1,5"])],
)
def test_a_mark_that_may_part_thousands_is_refused(tmp_path, separator, durations):
    with pytest.raises(InputError, match=r"line 2: duration '90.640' may be a decimal or"):
        import_traces(invocations(tmp_path, separator, *durations))


def test_a_path_that_a_spreadsheet_took_for_a_number_is_refused(tmp_path):
    rows = [OF_2021.replace(",", ";"), "0;t;100;0,1;A;http;B;;10"]
    with pytest.raises(InputError, match="line 2: rpcid '0,1' was saved as a number"):
        import_traces(table(tmp_path, *rows))


def test_a_root_that_a_spreadsheet_saved_as_a_decimal_is_still_the_root(tmp_path):
    result = import_traces(calls_2022(tmp_path, (0, "0.0", "USER", "A", 10), B, C))
    assert (steps(result, "A"), result.repairs) == ([{"call": "B"}, {"call": "C"}], {})
    result = import_traces(calls_2022(tmp_path, TOP, (0, "0.0", "A", "B", 4), C))
    assert (steps(result, "A"), result.repairs) == ([{"call": "B"}, {"call": "C"}], {})


def test_a_word_among_azures_minutes_is_refused_and_one_beside_them_is_named(tmp_path):
    with pytest.raises(InputError, match="the header 'noon' is not a minute of the day"):
        import_traces(table(tmp_path, COUNTS.replace("541.0", "noon"), "o,a,f,http,1,2,3"))
    result = import_traces(table(tmp_path, f"{COUNTS},Total", "o,a,f,http,1,2,3,6"))
    assert result.mix == {"a_f": 6} and "the column 'Total' is no minute" in str(result)
    result = import_traces(table(tmp_path, COUNTS.replace("541.0", ""), "o,a,f,http,1,2,3"))
    assert "columns with no header are left out" in str(result)
