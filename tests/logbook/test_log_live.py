"""The embedded log on the live engine: kills, full disks and damage."""

import itertools
import json
import os
import resource
import signal

import pytest
from live import eventually
from log_apps import application, assert_kept, calling, records

import tailtwin
from tailtwin.policies import Cut

EAGER = {
    "gc_interval": "20ms",
    "gc_after": "1KB",
    "retention": "300ms",
    "rerun_after": "100ms",
    "segment": "16KB",
}
DOWN = """
class Down:
    def read(self, book, table, key):
        return None

    def write(self, book, writes, version):
        with open(__file__.replace("down.py", "tries"), "a") as tries:
            tries.write(".")
        raise ConnectionError("it is down")
"""


def wait_for_more(answers, count):
    wanted = len(answers) + count
    eventually(lambda: len(answers) >= wanted)


def test_sigkill_loses_nothing_acknowledged_and_a_folder_has_one_engine(tmp_path):
    scenario = application("append", "records", "largest", dir=tmp_path, segment="4KB")
    answers, numbers = {}, itertools.count()
    for victim in ("engine", "log"):
        with tailtwin.serve(scenario) as server, calling(server, "append", answers, numbers):
            wait_for_more(answers, 150)
            os.kill(server.pid if victim == "engine" else server.status().log.pid, signal.SIGKILL)
    with tailtwin.serve(scenario) as server:
        assert_kept(server, answers)
        with pytest.raises(tailtwin.InputError, match="in use by another engine"), tailtwin.serve(scenario):
            pass
        server.call("largest")


def test_a_full_disk_and_a_damaged_record_give_errors_and_never_wrong_data(tmp_path):
    scenario = application("append", "records", dir=tmp_path, cache="0B")
    with tailtwin.serve(scenario) as server:
        assert server.call("append", b"precious").isdigit()
        pid = server.status().log.pid
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (1024, resource.RLIM_INFINITY))
        assert b"cannot be written: File too large" in server.call("append", b"x" * 2000)
        assert "precious" in records(server).values()
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        eventually(lambda: server.call("append", b"again").isdigit())

        [file] = tmp_path.glob("storage/*.journal")
        with file.open("r+b") as stream:
            stream.seek(file.read_bytes().index(b"precious"))
            stream.write(b"P")
        assert "is damaged: the checksum fails" in records(server)
    with pytest.raises(tailtwin.InputError, match="is damaged"), tailtwin.serve(scenario):
        pass


def test_workflows_take_effect_once_through_sigkill_and_collection(tmp_path):
    scenario = application("transfer", "credit", "done", "audit", "receipt", dir=tmp_path, **EAGER)
    answers, numbers = {}, itertools.count(1)
    with tailtwin.serve(scenario) as server, calling(server, "transfer", answers, numbers):
        wait_for_more(answers, 10)
        os.kill(server.status().pools["all"].pids[0], signal.SIGKILL)
        wait_for_more(answers, 10)
        os.kill(server.pid, signal.SIGKILL)
    with tailtwin.serve(scenario) as server:
        with calling(server, "transfer", answers, numbers):
            wait_for_more(answers, 10)
        receipts = []

        def is_settled():
            receipts.extend(map(int, iter(lambda: server.call("receipt"), b"")))
            balances, ids = json.loads(server.call("audit"))
            expected = [
                sum(id * ((id + 1) % 3 == place) - id * (id % 3 == place) for id in ids) for place in range(3)
            ]
            return balances == expected and sorted(ids) == sorted(receipts) == sorted(
                json.loads(server.call("done"))
            )

        eventually(is_settled)
        assert len(set(receipts)) == len(receipts) and set(receipts) >= set(answers)
        assert not server.status().errors


def test_disk_use_levels_off_and_a_users_own_records_stay(tmp_path):
    with tailtwin.serve(application("churn", "records", dir=tmp_path, **EAGER)) as server:
        for _ in range(2):
            server.call("churn", b"150")  # over 300 KB
            eventually(lambda: server.status().log.journal_bytes < 64_000)
        assert list(records(server).values()) == ["mine"] * 2
        assert len(list(tmp_path.glob("storage/*"))) < 8


def test_a_database_that_another_log_has_written_is_refused(tmp_path):
    def serving(folder):
        database = tmp_path / "shared.sqlite"
        return tailtwin.serve(application("credit", dir=tmp_path / folder, database=database))

    for _ in range(2):
        with serving("old") as server:
            server.call("credit", b'["ann", 1]')
    with pytest.raises(tailtwin.InputError, match="another log has written"), serving("new"):
        pass


def test_an_outage_of_a_users_database_fails_its_workflows_and_not_the_engine(tmp_path):
    (tmp_path / "down.py").write_text(DOWN)
    database = f"{tmp_path}/down.py:Down"
    scenario = application("credit", "append", dir=tmp_path, database=database, attempts=1, **EAGER)
    with tailtwin.serve(scenario) as server:
        with pytest.raises(tailtwin.CallFailed):
            server.call("credit", b'["ann", 1]')
        # The first call, one rerun, and then the janitor's own tries at the write.
        eventually(lambda: (tmp_path / "tries").stat().st_size >= 5)
        assert server.call("append", b"x").isdigit()


def test_serving_needs_a_folder():
    with (
        pytest.raises(tailtwin.InputError, match="say where the log is kept"),
        tailtwin.serve(application("append")),
    ):
        pass


def test_the_cut_policy_is_swapped_under_load_and_one_that_fails_is_taken_out(tmp_path):
    class Fickle(Cut):
        def cut_at(self, backlog, now_ns):
            while (tmp_path / "loop").exists():
                pass
            return now_ns

    answers, scenario = {}, application("append", "records", dir=tmp_path)
    scenario["load"]["rate"] = 100
    with tailtwin.serve(scenario) as server:
        with calling(server, "append", answers):
            for policy in ("timers", Fickle):
                tailtwin.swap(server.control, cut=policy, force=True)
                wait_for_more(answers, 10)
            (tmp_path / "loop").touch()
            eventually(lambda: server.status().swaps[-1].cause == "fault")
            assert server.status().policies["cut"] == "timers"
        assert all(map(bytes.isdigit, answers.values()))
        assert_kept(server, answers)
