import os
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from live import PRESETS, application, connect, eventually, post, request, responses

import tailtwin


@pytest.fixture(scope="module", params=PRESETS)
def server(request):
    names = "echo", "pid", "careful", "broken", "crash", "vandal", "gate"
    timed = {"timeout": "100ms", "workers": 1}
    runtime = {"preset": request.param}
    with tailtwin.serve(application(*names, runtime=runtime, endless=timed, forever=timed)) as served:
        yield served


def test_a_handler_that_raises_fails_its_caller_and_tells_only_the_owner(server):
    status, body = post(server, "broken")
    assert (status, b"secret" in body) == (500, False)
    assert server.call("careful", b"broken") == b"failed"
    assert "KeyError: 'a secret'" in server.status().errors["broken"]


def test_a_killed_worker_fails_its_calls_and_is_replaced(server, tmp_path):
    with ThreadPoolExecutor(1) as client:
        answer = client.submit(post, server, "gate", bytes(tmp_path / "never"))
        (pid,) = eventually(lambda: (pool := server.status().pools["gate"]).running and pool.pids)
        os.kill(pid, signal.SIGKILL)
        assert answer.result()[0] == 500
    assert eventually(lambda: set(server.status().pools["gate"].pids) - {pid})
    assert post(server, "gate", bytes(tmp_path))[0] == 200


def test_a_crash_loop_backs_off(server):
    began_s = server.status().uptime_s
    assert [post(server, "crash")[0] for _ in range(7)] == [500] * 7
    assert (
        server.status().uptime_s - began_s > 0.01 + 0.02 + 0.04 + 0.08
    )  # A lower bound holds under any load.
    assert server.call("echo", b"x") == b"x"


def test_a_handler_that_never_yields_times_out_and_its_worker_is_replaced(server):
    (pid,) = server.status().pools["endless"].pids
    assert post(server, "endless")[0] == 504
    eventually(lambda: not psutil.pid_exists(pid))
    assert (
        int(eventually(lambda: (answer := post(server, "endless", b"stop"))[0] == 200 and answer[1])) != pid
    )


def test_a_handler_that_waits_for_ever_times_out_and_frees_its_worker(server):
    assert post(server, "forever")[0] == 504
    assert server.call("careful", b"forever") == b"timed out"
    eventually(lambda: not server.status().pools["forever"].running)


def test_a_worker_that_writes_nonsense_is_dropped(server):
    pid = int(server.call("vandal", b"rest"))
    assert post(server, "vandal")[0] == 500
    eventually(lambda: not psutil.pid_exists(pid))
    assert int(server.call("vandal", b"rest")) != pid


def test_a_killed_launcher_is_replaced(server):
    pid = int(server.call("pid"))
    psutil.Process(pid).parent().kill()
    assert eventually(lambda: (answer := post(server, "pid"))[0] == 200 and int(answer[1]) != pid)


def test_every_function_has_a_deadline_by_default():
    with tailtwin.serve(application("forever", runtime={"timeout": "50ms"})) as server:
        assert post(server, "forever")[0] == 504
    assert tailtwin.model.runtime.resolve_runtime({}).timeout == "30s"


@pytest.mark.parametrize("limit", [{"runtime.max_queue": 9}, {"load.max_backlog": 10}])
def test_overload_is_shed(limit, tmp_path):
    gate = tmp_path / "gate"
    with tailtwin.serve(application(gate={"workers": 1}), limit) as server, connect(server) as connection:
        connection.sendall(request("gate", bytes(gate)) * 100)
        eventually(lambda: server.status().requests.shed == 90)
        gate.touch()
        assert Counter(status for status, _ in responses(connection, 100)) == {200: 10, 503: 90}


def test_nightcores_limit_never_strands_a_call_and_an_empty_pool_grows():
    scenario = application(echo={"workers": {"min": 0, "max": 4}}, runtime={"preset": "nightcore"})
    with tailtwin.serve(scenario) as server:
        assert server.status().pools["echo"].pids == []
        assert {server.call("echo", b"x") for _ in range(300)} == {b"x"}


def test_a_pool_grows_and_shrinks_as_the_policy_says(tmp_path):
    class Snug(tailtwin.policies.Concurrency):
        def pool_size(self, pool, now_ns):
            return pool.running + pool.queued

    scenario = application("gate", runtime={"preset": "nightcore"}) | {"policies": {"concurrency": Snug}}
    with tailtwin.serve(scenario) as server:
        for gate in (tmp_path / "first", tmp_path / "second"):
            with connect(server) as connection:
                connection.sendall(request("gate", bytes(gate)) * 6)
                eventually(lambda: server.status().pools["gate"].running == 6)
                gate.touch()
                assert responses(connection, 6) == [(200, b"")] * 6
            eventually(lambda: len(server.status().pools["gate"].pids) == 1)
