"""Where a sweep runs, what it keeps, and what it survives."""

import csv
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import polars
import pytest
from scenarios import ideal

from tailtwin import InputError, compare
from tailtwin.policies import Ordering

QUEUE = ideal({"f": {"workers": 1, "steps": [{"work": "exp(100us)"}]}}, load={"rate": 8000}, duration="50ms")
POLICIES = """
from helper import SIGN
from tailtwin.policies import Ordering

class Signed(Ordering):
    def rank(self, call, now_ns):
        return SIGN * call.received_ns

class Plain(Ordering):
    def rank(self, call, now_ns):
        return call.received_ns
"""
# Its fourth run kills whichever process `victim` names, once.
FATAL = """
import os, signal
from tailtwin.policies import Ordering

class Fatal(Ordering):
    def __init__(self, number=0):
        self.number = number

    def on_arrival(self, call, now_ns):
        if self.number == 3 and call.request == 9 and os.path.isdir({fuse!r}):
            os.rmdir({fuse!r})
            os.kill({victim}, signal.SIGKILL)
"""


def fatal_policy(folder, victim):
    (folder / "fuse").mkdir()
    (folder / "fatal.py").write_text(FATAL.format(fuse=str(folder / "fuse"), victim=victim))
    return f"{folder}/fatal.py:Fatal"


def test_an_edited_policy_reruns_only_its_own_cells(tmp_path, cli):
    (tmp_path / "mine.py").write_text(POLICIES)
    (tmp_path / "helper.py").write_text("SIGN = 1\n")

    def sweep():
        vary = "policies.ordering=fifo,mine.py:Signed,mine.py:Plain"
        done = cli(
            "compare", "w1", "--set", "duration=20ms", "--set", "warmup=0s", "--vary", vary, "--jobs", 1
        )
        return done.stdout, done.stderr

    first, remark = sweep()
    assert not remark
    (tmp_path / "helper.py").write_text("SIGN = -1\n")
    (tmp_path / "mine.py").write_text(f"# A comment changes nothing.\n{POLICIES}")
    second, remark = sweep()
    assert "earlier sweeps: 10." in remark
    assert second != first


def test_a_changed_constant_of_a_script_is_noticed():
    sign = 1

    class Signed(Ordering):
        def rank(self, call, now_ns):
            return sign * call.received_ns

    vary = {"policies.ordering": [Signed]}
    before = compare(QUEUE, vary, jobs=1)
    assert compare(QUEUE, vary, jobs=1).runs_reused == 5
    sign = -1
    assert compare(QUEUE, vary, jobs=1).best.latency_us.p99 > before.best.latency_us.p99


def test_a_damaged_store_only_costs_a_run(tmp_path):
    before = compare(QUEUE, jobs=1, store=tmp_path)
    next(tmp_path.iterdir()).write_text('{"source": ')
    after = compare(QUEUE, jobs=1, store=tmp_path)
    assert (after, after.runs_reused) == (before, 4)


def test_a_killed_sweep_resumes_and_leaves_no_process(tmp_path, cli):
    policy = fatal_policy(tmp_path, "os.getppid()")
    sweep = ["compare", "w1", "--json", "--set", "duration=20ms", "--set", "warmup=0s", "--jobs", 2]
    sweep += ["--set", f"policies.ordering={policy}", "--vary", "policies.ordering.number=0,1,2,3,4"]
    assert cli(*sweep).returncode == -signal.SIGKILL  # It returns only when no child holds its output open.
    resumed = cli(*sweep)
    assert "Runs reused" in resumed.stderr
    assert resumed.stdout == cli(*sweep[:-6], "--jobs", 1, *sweep[-4:], "--no-store").stdout


def test_a_cell_that_raises_or_crashes_loses_no_other():
    class Broken(Ordering):
        def rank(self, call, now_ns):
            raise KeyError("missing")

    class Crashing(Ordering):
        def rank(self, call, now_ns):
            os._exit(1)

    comparison = compare(QUEUE, {"policies.ordering": [Broken, Crashing, "lifo"]}, replications=1, jobs=2)
    assert [row.settings for row in comparison.rows] == [{"policies.ordering": "lifo"}]
    broken, crashing = comparison.failures
    assert "KeyError: 'missing'" in broken.error
    assert "died" in crashing.error
    assert comparison.to_polars()["error"].null_count() == 1


def test_any_executor_gives_the_same():
    vary = {"policies.ordering": ["fifo", "lifo"]}
    with ThreadPoolExecutor(2) as threads:
        assert compare(QUEUE, vary, executor=threads, store=False) == compare(
            QUEUE, vary, jobs=1, store=False
        )


@pytest.fixture
def scheduler(tmp_path):
    """A Dask scheduler with two worker processes, which start in a folder of their own."""
    distributed = pytest.importorskip("distributed", reason="Dask is an extra")
    (folder := tmp_path / "dask").mkdir()
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", scheduler_port=0, dashboard_address=None, silence_logs=60
    ) as cluster:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
        workers = [subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            cluster.wait_for_workers(2, timeout=120)
            yield cluster.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_a_dask_cluster_gives_the_same_even_if_it_loses_a_worker(scheduler, tmp_path):
    address, workers = scheduler
    settings = {"policies.ordering": fatal_policy(tmp_path, "os.getpid()")}
    vary = {"policies.ordering.number": range(6)}
    remote = compare(QUEUE, vary, settings, replications=2, scheduler=address, store=False)
    assert {worker.poll() for worker in workers} == {None, -signal.SIGKILL}
    assert remote == compare(QUEUE, vary, settings, replications=2, jobs=1, store=False)


def test_a_worker_that_lacks_the_files_is_sent_them(tmp_path):
    (tmp_path / "sent.py").write_text(POLICIES.replace("helper", "sent_helper"))
    (tmp_path / "sent_helper.py").write_text("SIGN = -1\n")

    def lose_files(share):
        for file in tmp_path.glob("*.py"):
            file.unlink()

    settings = {"policies.ordering": f"{tmp_path}/sent.py:Signed"}
    sent = compare(QUEUE, None, settings, replications=12, jobs=2, store=False, progress=lose_files)
    lifo = compare(QUEUE, None, {"policies.ordering": "lifo"}, replications=12, jobs=1, store=False)
    assert sent.best.latency_us == lifo.best.latency_us


def test_replications_go_on_until_the_interval_is_as_tight_as_asked():
    row = compare(QUEUE, None, {"load.rate": 5000}, precision="5%", jobs=1, store=False).best
    low, high = row.intervals["p99"]
    assert row.replications > 10
    assert (high - low) / 2 <= 0.05 * row.latency_us.p99


@pytest.mark.parametrize(
    "options", [{"precision": "5ms"}, {"precision": 0}, {"jobs": 0}, {"jobs": 1, "scheduler": "x"}], ids=str
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        compare(QUEUE, **options)


def test_the_table_is_tidy_and_a_formula_stays_text(tmp_path):
    scenario = ideal({name: [{"work": "exp(50us)"}] for name in ("=1+1", "é")}, duration="50ms")
    scenario["load"] = {"rate": 1000, "mix": {"é": 1}}
    scenario["functions"]["é"]["steps"].append({"call": "=1+1"})
    comparison = compare(scenario, {"functions.é.steps.1.call": ["=1+1"], "load.rate": [500, 900]}, jobs=1)
    table = comparison.to_polars()
    assert table["p99_us"].to_list() == [row.latency_us.p99 for row in comparison.rows]
    assert list(comparison.to_pandas()["load.rate"]) == [500, 900]
    comparison.save(tmp_path / "rows.parquet")
    assert polars.read_parquet(tmp_path / "rows.parquet").equals(table)
    comparison.save(tmp_path / "rows.csv")
    with (tmp_path / "rows.csv").open(encoding="utf-8-sig") as file:
        assert [row["functions.é.steps.1.call"] for row in csv.DictReader(file)] == ["'=1+1"] * 2


def test_an_edit_of_a_policy_that_is_swapped_in_is_noticed(tmp_path):
    def sweep(sign):
        (tmp_path / "late.py").write_text(POLICIES.replace("from helper import SIGN", f"SIGN = {sign}"))
        swaps = [{"at": 0, "ordering": f"{tmp_path}/late.py:Signed"}]
        return compare(QUEUE, None, {"swaps": swaps}, replications=1, jobs=1, store=tmp_path / "runs")

    assert sweep(-1).best.latency_us.p99 > sweep(1).best.latency_us.p99
    assert sweep(1).runs_reused == 1


@pytest.mark.parametrize("handler", ["libf.so", "live.py:serve"])
def test_a_handler_that_only_the_live_engine_runs_is_not_loaded(tmp_path, handler):
    (tmp_path / handler.partition(":")[0]).write_text("import a_library_that_is_not_here")
    row = compare(QUEUE, None, {"functions.f.handler": f"{tmp_path}/{handler}"}, replications=1, jobs=1).best
    assert row.latency_us == compare(QUEUE, replications=1, jobs=1).best.latency_us
