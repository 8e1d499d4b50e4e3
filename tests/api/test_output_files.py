"""What a command writes is what its name says, and takes the place of nothing that is read."""

import csv
from pathlib import Path

import pytest

import tailtwin

SCENARIO = 'application = "w1"\nduration = "20ms"\n'
INVOCATIONS = "app,func,end_timestamp,duration\na,f,5,{0}\na,f,9,{0}\n"


@pytest.mark.parametrize(
    "command",
    [
        "simulate app.toml -o ./app.toml",
        "explain app.toml --timeline app.toml",
        "replay app.toml --report app.toml",
    ],
)
def test_an_input_is_not_written_over(cli, tmp_path, command):
    (tmp_path / "app.toml").write_text(SCENARIO)
    done = cli(*command.split())
    assert done.returncode == 2 and "app.toml: is being read" in done.stderr
    assert (tmp_path / "app.toml").read_text() == SCENARIO


def test_a_run_saved_as_csv_is_a_table(cli, tmp_path):
    (tmp_path / "trace.csv").write_text(INVOCATIONS.format(1))
    cli("simulate", "w1", "--set", "duration=20ms", "-o", "server.csv")
    tailtwin.replay(tmp_path / "trace.csv", output=tmp_path / "a_f.csv")
    for name in ("server", "a_f"):
        rows = csv.DictReader((tmp_path / f"{name}.csv").read_text().splitlines())
        assert [row["function"] for row in rows] == ["", name]


def test_a_saved_replay_leaves_the_tape_of_a_scenario_of_the_same_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seconds in (1, 2):
        Path(f"{seconds}.csv").write_text(INVOCATIONS.format(seconds))
    tailtwin.import_traces("1.csv", "app.toml")
    tape = Path("app.calls.npz").read_bytes()
    replayed = tailtwin.replay("2.csv", output="app.json")
    assert Path("app.calls.npz").read_bytes() == tape
    assert tailtwin.simulate("app.json").latency_us == replayed.latency_us


def test_two_outputs_may_not_share_a_file(cli):
    done = cli("simulate", "w1", "-o", "run.json", "--otlp", "run.json")
    assert done.returncode == 2 and "run.json: is named for two outputs" in done.stderr


def test_a_scenario_is_not_written_under_a_name_that_cannot_be_read(tmp_path):
    (tmp_path / "trace.csv").write_text(INVOCATIONS.format(1))
    with pytest.raises(tailtwin.InputError, match="a scenario is TOML"):
        tailtwin.import_traces(tmp_path / "trace.csv", tmp_path / "app.json")


def test_a_result_saved_from_python_is_what_its_name_says(tmp_path):
    result = tailtwin.simulate("w1", {"duration": "20ms"})
    result.save(tmp_path / "run.csv")
    whole, server = csv.DictReader((tmp_path / "run.csv").read_text().splitlines())
    assert (float(whole["p99_us"]), server["function"]) == (result.latency_us.p99, "server")


@pytest.mark.parametrize("option", ["--timeline", "--report", "-o"])
def test_a_file_that_cannot_be_written_is_refused_before_the_run(cli, option):
    done = cli("explain", "w1", "--set", "duration=1h", option, "gone/out", timeout=60)
    assert (done.returncode, done.stdout) == (2, "")
    assert "gone/out: cannot be written: there is no such folder" in done.stderr


def test_figures_are_refused_a_file_before_the_run(cli, tmp_path):
    (tmp_path / "taken").touch()
    done = cli("simulate", "w1", "--set", "duration=1000h", "--figures", "taken", timeout=60)
    assert done.returncode == 2 and "'taken' is a file" in done.stderr


def test_the_answer_of_a_sweep_is_told_from_a_result(tmp_path):
    tailtwin.compare("w1", set={"duration": "5ms"}, replications=1, store=False).save(tmp_path / "all.json")
    with pytest.raises(tailtwin.InputError, match=r"the answer of `tailtwin compare`.*--set"):
        tailtwin.simulate(tmp_path / "all.json")
