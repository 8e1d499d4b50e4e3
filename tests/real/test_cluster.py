"""A gateway and engines on loopback, under load."""

import http.client
import os
import pickle
import signal
import socket
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import psutil
import pytest
from live import HANDLERS, application, connect, eventually, post, responses

import tailtwin
from tailtwin.real.wire import split_address

# The time is long enough for a busy machine not to pass for a frozen one.
APP = application("pid", "gate", "echo", runtime={"cores": 1, "node_timeout": "1500ms"})
APP["policies"] = {"balancer": "round-robin"}


@pytest.fixture(scope="module")
def secret(tmp_path_factory):
    file = tmp_path_factory.mktemp("cluster") / "secret"
    file.write_text("correct horse battery staple\n")
    return file


def start_all(stack, *contexts):
    with ThreadPoolExecutor(len(contexts)) as starters:
        return list(starters.map(stack.enter_context, contexts))


@pytest.fixture(scope="module")
def trio(secret):
    with ExitStack() as stack:
        engines = start_all(stack, *[tailtwin.engine(APP, secret_file=secret) for _ in range(3)])
        addresses = [engine.address for engine in engines]
        yield stack.enter_context(tailtwin.gateway(APP, secret_file=secret, engines=addresses)), stack


def serving(server):
    return {node.address: node for node in server.status().nodes if node.is_serving}


@contextmanager
def load(server, function="pid"):
    """Four clients on connections that stay open. It gives the count of each answer so far."""
    answers, has_ended = Counter(), threading.Event()

    def client():
        connection = http.client.HTTPConnection(server.host, server.port, timeout=60)
        while not has_ended.wait(0.002):
            connection.request("POST", f"/function/{function}")
            response = connection.getresponse()
            answers[response.status, response.read()] += 1
        connection.close()

    with ThreadPoolExecutor(4) as clients:
        running = [clients.submit(client) for _ in range(4)]
        try:
            eventually(lambda: answers.total() > 20)
            yield answers
        finally:
            has_ended.set()
    for client in running:
        client.result()


def statuses(answers):
    return {status for status, _ in list(answers)}


def engines_that_answer(server):
    return {psutil.Process(int(server.call("pid"))).parent().parent().pid for _ in range(6)}


def test_a_killed_engine_fails_only_its_own_calls_and_is_used_again_when_it_returns(trio, secret, tmp_path):
    server, stack = trio
    tailtwin.swap(server.control, ordering="lifo", force=True)
    victim, *others = serving(server).values()
    with ThreadPoolExecutor(3) as clients:
        waiting = [clients.submit(post, server, "gate", bytes(tmp_path / "gate")) for _ in range(3)]
        eventually(lambda: server.status().pools["gate"].running == 3)
        with load(server, "echo") as answers:  # Round robin goes by function, so `pid` keeps its own turns.
            os.kill(victim.pid, signal.SIGKILL)
            eventually(lambda: any(answer.done() for answer in waiting))
            assert engines_that_answer(server) == {node.pid for node in others}
        (tmp_path / "gate").touch()
        assert sorted(answer.result()[0] for answer in waiting) == [200, 200, 500]
    assert sum(count for (status, _), count in answers.items() if status != 200) <= 4

    port = split_address(victim.address)[1]
    again = stack.enter_context(tailtwin.engine(APP, secret_file=secret, port=port))
    eventually(lambda: len(serving(server)) == 3)
    assert again.pid in engines_that_answer(server)
    assert server.status().policies["ordering"] == "lifo"  # It is the first node's.


def test_a_frozen_engine_is_noticed_and_used_again_when_it_thaws(trio):
    server, _ = trio
    victim = next(iter(serving(server).values()))
    os.kill(victim.pid, signal.SIGSTOP)
    try:
        assert sorted(post(server, "pid")[0] for _ in range(6)) == [200] * 5 + [500]
        assert victim.address not in serving(server)
    finally:
        os.kill(victim.pid, signal.SIGCONT)
    eventually(lambda: len(serving(server)) == 3)
    assert victim.pid in engines_that_answer(server)


def test_a_stranger_gets_nothing_from_an_engine(trio, tmp_path, capfd):
    server, _ = trio
    address = next(iter(serving(server)))
    (tmp_path / "secret").write_text("the wrong secret altogether")
    with tailtwin.gateway(APP, secret_file=tmp_path / "secret", engines=[address]) as stranger:
        assert post(stranger, "pid")[0] == 503
        with connect(stranger) as connection:
            connection.sendall(b"GET /healthz HTTP/1.1\r\n\r\n")
            assert responses(connection, 1) == [(503, b"no engine serves echo, gate, pid\n")]
    assert "it has another secret" in capfd.readouterr().err
    with socket.create_connection(split_address(address)) as connection:
        connection.sendall(pickle.dumps(("join", 0, [], 0)).ljust(44))
        assert len(connection.makefile("rb").read()) == 44  # its greeting, and then the end
    assert len(serving(server)) == 3


def test_functions_are_added_and_replaced_and_an_engine_drains_with_no_request_lost(trio):
    server, _ = trio
    changed = {"functions.pid.handler": f"{HANDLERS}:echo", "functions.new.handler": f"{HANDLERS}:plain"}
    with load(server) as answers:
        tailtwin.deploy(APP, changed, control=server.control)
        assert server.call("new", b"x") == b"X"
        eventually(lambda: answers[200, b""] > 20)
        victim = next(iter(serving(server).values()))
        os.kill(victim.pid, signal.SIGTERM)
        eventually(lambda: psutil.Process(victim.pid).status() == psutil.STATUS_ZOMBIE)
        assert len(serving(server)) == 2
    assert statuses(answers) == {200}


@pytest.mark.parametrize("preset", ["tailtwin", "nightcore"])
def test_one_node_takes_new_functions_too_and_keeps_the_old_if_they_are_bad(preset, tmp_path):
    app = application("pid", "gate", runtime={"preset": preset})
    with tailtwin.serve(app) as server, ThreadPoolExecutor(1) as client:
        old_pid = int(server.call("pid"))
        waiting = client.submit(post, server, "gate", bytes(tmp_path / "gate"))
        with load(server) as answers:
            with pytest.raises(tailtwin.InputError, match="cannot be read"):
                tailtwin.deploy(app, {"functions.pid.handler": "absent.py:pid"}, control=server.control)
            with pytest.raises(tailtwin.InputError, match="'gate' is being served"):
                tailtwin.deploy(application("pid", runtime={"preset": preset}), control=server.control)
            tailtwin.deploy(
                application("plain", "gate", "pid", runtime={"preset": preset}), control=server.control
            )
            assert server.call("plain", b"x") == b"X"
            assert int(server.call("pid")) != old_pid
            (tmp_path / "gate").touch()
            assert waiting.result()[0] == 200
            eventually(lambda: not psutil.pid_exists(old_pid))
        assert statuses(answers) == {200}
        assert server.status().requests.completed == answers.total() + 4


def test_a_function_that_a_node_lacks_and_a_join_across_nodes_go_through_the_gateway(secret):
    join = {"join": "both", "count": 2, "steps": [{"call": "after"}]}
    app = {
        "functions": {
            "front": {"steps": [{"parallel": ["near", "far"]}]},
            "near": {"steps": [join]},
            "far": {"steps": [join]},
            "after": {"steps": []},
        },
        "groups": {"a": {"services": ["front", "near"]}, "b": {"services": ["far", "after"]}},
        "runtime": {"gateway_cap": 1, "node_timeout": "30s"},
    }
    backwards = app | {"functions": dict(reversed(app["functions"].items()))}
    with ExitStack() as stack:
        engines = start_all(stack, *[tailtwin.engine(app, secret_file=secret, group=group) for group in "ab"])
        options = {"secret_file": secret, "engines": [engine.address for engine in engines]}
        gateways = start_all(stack, tailtwin.gateway(app, **options), tailtwin.gateway(backwards, **options))
        with ThreadPoolExecutor(8) as clients:
            assert set(clients.map(lambda server: server.call("front"), gateways * 50)) == {b""}
        for server in gateways:
            assert {name: one.calls for name, one in server.status().functions.items()} == dict.fromkeys(
                app["functions"], 100
            )


def test_with_zookeeper_gateways_find_engines_and_share_functions_and_outlast_it(zookeeper, secret):
    options = {"secret_file": secret, "zookeeper": zookeeper.address}
    with ExitStack() as stack:
        starting = [tailtwin.gateway(APP, **options) for _ in range(2)] + [tailtwin.engine(APP, **options)]
        one, other, _ = start_all(stack, *starting)
        eventually(lambda: serving(one) and serving(other))
        exec("async def own(ctx, payload): ...", script := {"__name__": "__main__"})
        with pytest.raises(tailtwin.InputError, match="cannot keep what a script defines"):
            tailtwin.deploy(APP, {"functions.new.handler": script["own"]}, control=one.control)
        with load(other) as answers:
            tailtwin.deploy(APP, {"functions.new.handler": f"{HANDLERS}:plain"}, control=one.control)
            eventually(lambda: post(other, "new", b"x") == (200, b"X"))
            zookeeper.stop()
            so_far = answers.total()
            eventually(lambda: answers.total() > so_far + 200)
            zookeeper.start()
            late = stack.enter_context(tailtwin.engine(APP, **options))
            eventually(
                lambda: late.address in serving(other)
            )  # So it has the function that it was not given.
        assert statuses(answers) == {200}


SCALE = """
import subprocess, sys, json, os, signal, pathlib
folder = pathlib.Path(__file__).parent
if sys.argv[1] == "start":
    command = [sys.executable, "-m", "tailtwin", "engine", folder / "app.toml", "--port", "0", "--json"]
    engine = subprocess.Popen([*command, "--secret-file", os.environ["SECRET"]], stdout=subprocess.PIPE)
    running = json.loads(b"".join(iter(engine.stdout.readline, b"}\\n")) + b"}")
    (folder / f"{running['address']}.pid").write_text(str(running["pid"]))
    print(running["address"])
else:
    os.kill(int((file := folder / f"{sys.argv[2]}.pid").read_text()), signal.SIGTERM)
    file.unlink()
"""


@pytest.mark.parametrize("apart", [True, False])
def test_the_scaler_starts_and_stops_engines(apart, secret, tmp_path, monkeypatch):
    wanted = tmp_path / "wanted"

    class Told(tailtwin.policies.Scaler):
        interval_ns = 20_000_000

        def replicas(self, fleet, now_ns):
            return 2 if wanted.exists() else 1

    monkeypatch.setenv("SECRET", str(secret))
    (tmp_path / "scale.py").write_text(SCALE)
    (tmp_path / "app.toml").write_text(f'[functions.pid]\nhandler = "{HANDLERS}:pid"\n')
    settings = {
        "runtime.max_nodes": 2,
        "runtime.cores": 1,
        "runtime.node_timeout": "30s",
        "policies.scaler": Told,
    }
    options = (
        {"secret_file": secret, "scale_command": f"{sys.executable} {tmp_path}/scale.py"} if apart else {}
    )
    try:
        with (tailtwin.gateway if apart else tailtwin.serve)(
            tmp_path / "app.toml", settings, **options
        ) as server:
            eventually(lambda: post(server, "pid")[0] == 200)
            with load(server) as answers:
                wanted.touch()
                eventually(lambda: len(server.status().nodes) == 2)
                wanted.unlink()
                eventually(
                    lambda: len(server.status().nodes) == 1 and len(list(tmp_path.glob("*.pid"))) == apart
                )
            assert statuses(answers) == {200}
    finally:
        for file in tmp_path.glob("*.pid"):
            os.kill(int(file.read_text()), signal.SIGKILL)


def test_a_served_node_that_dies_is_started_again():
    with tailtwin.serve(application("pid", runtime={"preset": "nightcore"})) as server:
        (node,) = server.status().nodes
        os.kill(node.pid, signal.SIGKILL)
        eventually(lambda: [one for one in server.status().nodes if one.pid != node.pid])
        assert post(server, "pid")[0] == 200


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["engine", "w1", "--secret-file", "short", "--port", "0"], "16 characters"),
        (["gateway", "w1", "--secret-file", "short", "--engine", "nowhere"], "HOST:PORT"),
        (["engine", "w1", "--secret-file", "absent", "--port", "0"], "absent: cannot be read"),
    ],
)
def test_bad_input(cli, tmp_path, arguments, message):
    (tmp_path / "short").write_text("short")
    finished = cli(*arguments)
    assert (finished.returncode, message in finished.stderr) == (2, True)
