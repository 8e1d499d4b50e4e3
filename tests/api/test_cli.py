import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from scenarios import ROOT

import tailtwin
from tailtwin.cli import main

SHORT = ["--set", "duration=200ms"]
POLICIES = """
from pathlib import Path
from tailtwin.policies import Ordering

class Chatty(Ordering):
    def __init__(self):
        print("hello")

class Broken(Ordering):
    def rank(self, call, now_ns):
        return call.colour

class Misspelt(Ordering):
    def rnak(self, call, now_ns):
        return 0

class Announcing(Ordering):
    interval_ns = 10**9
    def on_timer(self, now_ns):
        Path("started").touch()
"""


@pytest.fixture(autouse=True)
def own_policies(tmp_path):
    (tmp_path / "mine.py").write_text(POLICIES)


def test_simulate_prints_a_table(cli):
    printed = cli("simulate", "w1", *SHORT, "--set", "load.rate=70%").stdout
    assert "56,000 requests a second, 70% of the estimated capacity of 80,000" in printed
    assert "server()" in printed


def test_json_is_one_document_whatever_a_policy_prints(cli, tmp_path):
    done = cli(
        "simulate", "w1", *SHORT, "--json", "--set", "policies.ordering=mine.py:Chatty", "-o", "out.json"
    )
    result = json.loads(done.stdout)
    assert result == json.loads((tmp_path / "out.json").read_text())
    assert result["source"] == "simulated"
    assert list(result["requests"]) == ["offered", "completed", "failed", "shed", "unfinished"]


def test_compare_gives_rows_best_first(cli):
    done = cli("compare", "w1", *SHORT, "--vary", "policies.ordering=lifo,mine.py:Chatty", "--json")
    rows = json.loads(done.stdout)["rows"]
    assert [row["settings"] for row in rows] == [
        {"policies.ordering": name} for name in ("mine.py:Chatty", "lifo")
    ]
    assert rows[0]["latency_us"]["p99"] < rows[1]["latency_us"]["p99"]


def test_compare_says_when_two_are_tied(cli):
    assert (
        "tied"
        in cli("compare", "w1", *SHORT, "--vary", "policies.ordering=fifo,oldest-request", "--jobs", 1).stdout
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["simulate", "w1", "--set", "load.rte=5"], "w1: load: unknown key 'rte'; did you mean 'rate'?"),
        (["simulate", "w1", "--set", "seed"], "'seed' should be written as KEY=VALUE"),
        (["simulate", "gone.toml"], "gone.toml: cannot be read"),
        (["import", "cut.json", "-o", "app.toml"], "cut.json"),
        (["measure", "hdsearch", "--scale-to-host"], "is for the simulator alone"),
        (["simulate", "cut.json"], "cut.json: is not a scenario; if it holds traces, `tailtwin import`"),
        (["simulate", "w1", "--set", "ordering=lifo"], "did you mean 'policies.ordering'?"),
        (["simulate", "w1", "--set", "policies.ordering=mine.py:Misspelt"], "'rnak'; did you mean 'rank'?"),
    ],
)
def test_bad_input_exits_with_2_and_one_line(cli, tmp_path, arguments, message):
    (tmp_path / "cut.json").write_text('{"data": [{"traceID": "a", "spans": [{"spanID"')
    done = cli(*arguments, timeout=30)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr


def test_a_policy_that_raises_shows_its_own_line(cli):
    done = cli("simulate", "w1", "--set", "policies.ordering=mine.py:Broken")
    assert done.returncode == 2
    assert "return call.colour" in done.stderr
    assert done.stderr.count('File "') == 1


def test_check_gives_json_with_a_scenario_that_shows_the_fault(cli):
    done = cli("check", "mine.py:Broken", "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, found["problem"]) == (1, "illegal decision")
    assert found["scenario"]["policies"]["ordering"] == "mine.py:Broken"


@pytest.mark.parametrize("command", ["simulate", "compare"])
def test_ctrl_c_stops_a_run_and_leaves_no_process(tmp_path, command):
    settings = ["--set", "duration=1000h", "--set", "policies.ordering=mine.py:Announcing"]
    arguments = [sys.executable, "-m", "tailtwin", command, "w1", *settings]
    with subprocess.Popen(arguments, cwd=tmp_path, stderr=subprocess.PIPE, start_new_session=True) as process:
        try:
            while not (tmp_path / "started").exists():
                assert process.poll() is None
                time.sleep(0.05)
            children = psutil.Process(process.pid).children(recursive=True)
            os.killpg(process.pid, signal.SIGINT)
            assert (process.communicate(timeout=30)[1], process.returncode) == (b"", 130)
        finally:
            process.kill()
    assert all(child.status() == "zombie" for child in psutil.wait_procs(children, timeout=3)[1])


@pytest.mark.parametrize(("language", "file"), [("c", "faas/worker_v1_interface.h"), ("go", "go.mod")])
def test_the_libraries_of_other_languages_can_be_found(cli, language, file):
    assert Path(cli("--library", language).stdout.strip(), file).is_file()


def test_help_says_in_full_what_each_command_does(cli):
    listed = cli("--help").stdout.partition("Options:")[2]
    assert "..." not in listed
    assert [name for name in main.commands if f"\n  {name} " not in listed] == []


def test_every_name_that_the_package_offers_loads():
    for name in tailtwin.__all__:
        assert getattr(tailtwin, name).__name__.rpartition(".")[2] == name


def test_help_loads_nothing_heavy():
    program = (
        "import sys, tailtwin.cli; print(sorted({'numpy', 'networkx', 'rich', 'simpy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.out")), ids=lambda path: path.stem)
def test_each_example_prints_what_is_stored_beside_it(example, tmp_path):
    printed = subprocess.check_output(
        [sys.executable, example.with_suffix(".py")], text=True, cwd=tmp_path, timeout=300
    )
    assert printed == example.read_text()
