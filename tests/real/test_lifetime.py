import json
import signal
import socket
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import psutil
import pytest
from live import HANDLERS, PRESETS, application, connect, eventually, post, request, responses

import tailtwin


@contextmanager
def serve_command(folder, *arguments):
    (folder / "app.toml").write_text(f'[functions.gate]\nhandler = "{HANDLERS}:gate"\n')
    command = [sys.executable, "-m", "tailtwin", "serve", "app.toml", "--port", "0", "--control", "control"]
    with subprocess.Popen([*command, *arguments], cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = urlsplit(process.stdout.readline().split()[-1])
            family = psutil.Process(process.pid).children(recursive=True)
            yield SimpleNamespace(process=process, host=url.hostname, port=url.port, family=family)
        finally:
            process.kill()


def have_ended(processes):
    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, processes))


@pytest.mark.parametrize("preset", PRESETS)
def test_sigterm_drains_and_leaves_nothing(tmp_path, preset):
    with serve_command(tmp_path, "--set", f"runtime.preset={preset}") as server:
        with connect(server) as busy, connect(server) as idle:
            busy.sendall(request("gate", bytes(tmp_path / "gate")))
            eventually(
                lambda: (
                    (now := tailtwin.status(tmp_path / "control")).requests.unfinished
                    and now.connections == 2
                )
            )
            server.process.terminate()
            assert idle.recv(1) == b""
            with pytest.raises(ConnectionRefusedError):
                connect(server)
            (tmp_path / "gate").touch()
            assert responses(busy, 1) == [(200, b"")]
        assert server.process.wait(60) == 0
    assert have_ended(server.family)
    assert not (tmp_path / "control").exists()


@pytest.mark.parametrize("preset", PRESETS)
def test_sigkill_leaves_no_process_and_no_shared_memory(tmp_path, preset):
    with serve_command(tmp_path, "--set", f"runtime.preset={preset}") as server:
        mapped = "".join(Path(f"/proc/{process.pid}/maps").read_text() for process in server.family)
        server.process.send_signal(signal.SIGKILL)
        eventually(lambda: have_ended(server.family))
    assert len(server.family) >= 2
    assert "/dev/shm" not in mapped
    with serve_command(tmp_path) as again:  # The control socket that it left is no obstacle.
        assert post(again, "gate", bytes(tmp_path))[0] == 200


def test_it_is_private_by_default_and_status_shows_it(tmp_path, cli):
    with serve_command(tmp_path) as server:
        assert server.host == "127.0.0.1"
        assert stat.S_IMODE((tmp_path / "control").stat().st_mode) == 0o600
        post(server, "gate", bytes(tmp_path))
        status = json.loads(cli("status", "--control", "control", "--json").stdout)
        assert status["requests"]["completed"] == status["functions"]["gate"]["calls"] == 1
        assert set(status["policies"]) >= {"balancer", "concurrency", "ordering"}
        assert "1 completed" in cli("status", "--control", "control").stdout
        second = cli("serve", "app.toml", "--port", "0", "--control", "control")
        assert (second.returncode, "another engine" in second.stderr) == (2, True)
        with socket.socket(socket.AF_UNIX) as control:
            control.connect(str(tmp_path / "control"))
            control.sendall(b"nonsense\n")
            assert json.loads(control.recv(1000))["error"]
    assert cli("status", "--control", "control").returncode == 2


def test_what_cannot_be_served_is_refused_with_the_cause(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for scenario, options, cause in [
            (application("ecko"), {}, "did you mean 'echo'"),
            (application("echo"), {"port": taken.getsockname()[1]}, "cannot listen"),
            (application("echo"), {"control": tmp_path / "notes"}, "not a socket"),
        ]:
            with pytest.raises(tailtwin.InputError, match=cause), tailtwin.serve(scenario, **options):
                pass
    assert (tmp_path / "notes").read_text() == "mine"


def test_the_block_ends_the_engine_even_if_it_raises():
    with pytest.raises(KeyError), tailtwin.serve(application("echo")) as server:
        family = [psutil.Process(server.pid), *psutil.Process(server.pid).children(recursive=True)]
        raise KeyError
    assert eventually(lambda: have_ended(family))


def test_a_deployment_leaves_no_descriptor_and_no_thread_of_the_one_before():
    own = Path(__file__).with_name("swap_policies.py")  # A user's policy has a thread to watch it.
    scenario = application("echo") | {"policies": {"ordering": f"{own}:Roomy", "balancer": f"{own}:LastNode"}}
    with tailtwin.serve(scenario) as server:
        engine = psutil.Process(server.status().pid)
        fds, threads = engine.num_fds(), engine.num_threads()
        for _ in range(2):
            tailtwin.deploy(scenario, control=server.control)
        eventually(lambda: engine.num_fds() <= fds and engine.num_threads() <= threads)


UNGUARDED = """
import tailtwin
from tailtwin.model.certificate import application_digest
from tailtwin.policies.choosing import scenario_as_written
from tailtwin.real.control import ask

class Mine(tailtwin.policies.Ordering):
    def rank(self, call, now_ns):
        return 0

async def shout(ctx, payload):
    return payload.upper()

print("began")
scenario = {"functions": {"f": {"handler": shout}}, "policies": {"ordering": Mine}}
with tailtwin.serve({"functions": {"f": {"steps": []}}}) as server:
    print(tailtwin.deploy(scenario, control=server.control).policies["ordering"], server.call("f", b"hi"))
    digest = ask(server.control, dict, "describe")["served"]["application_digest"]
    assert digest == application_digest(scenario_as_written(tailtwin.load_scenario(scenario)))
"""


def test_a_script_with_no_main_guard_deploys_its_own_code_and_is_not_run_again(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    output = subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True, timeout=30)
    assert output == "began\n__main__:Mine b'HI'\n"
