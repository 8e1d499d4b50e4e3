"""What a function can and cannot reach. All that it tries is set up here."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from live import eventually, post
from outside import need

import tailtwin

VISITOR = """
import json, os, socket

def visit(ctx, payload):
    deed, target = json.loads(payload)
    try:
        if deed == "read":
            return open(target, "rb").read()
        if deed == "write":
            open(target, "w").close()
        if deed == "list":
            return json.dumps(os.listdir(target)).encode()
        if deed == "connect":
            with socket.socket(socket.AF_UNIX if isinstance(target, str) else socket.AF_INET) as connection:
                connection.connect(target if isinstance(target, str) else tuple(target))
        if deed == "allocate":
            bytearray(target)
        if deed == "getenv":
            return os.environ[target].encode()
    except (OSError, MemoryError, KeyError):
        return b"refused"
    return b"done"
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    for name in ("strict", "trusted"):
        (folder / f"{name}.py").write_text(VISITOR)
    return folder


@pytest.fixture(scope="module")
def server(folder):
    need("bwrap")
    allowed = {"files": [str(folder)], "network": True, "environment": ["TAILTWIN_TEST_WORD"]}
    functions = {
        "strict": {"handler": f"{folder}/strict.py:visit", "sandbox": {"memory": "256MB"}},
        "trusted": {"handler": f"{folder}/trusted.py:visit", "sandbox": allowed},
    }
    scenario = {"functions": functions, "load": {"mix": {"strict": 1}}, "runtime": {"isolation": "sandbox"}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TAILTWIN_TEST_WORD", "word")
        with tailtwin.serve(scenario, control=folder / "control") as served:
            yield served


def visit(server, function, deed, target):
    return server.call(function, json.dumps([deed, target], default=str).encode())


def test_it_reads_its_own_code_and_not_its_neighbours(server, folder):
    assert visit(server, "strict", "read", folder / "strict.py") == VISITOR.encode()
    assert visit(server, "strict", "read", folder / "trusted.py") == b"refused"
    assert visit(server, "trusted", "read", folder / "strict.py") == VISITOR.encode()


def test_it_writes_only_to_a_scratch_folder_of_its_own(server, folder):
    assert visit(server, "trusted", "write", folder / "strict.py") == b"refused"
    assert visit(server, "trusted", "write", "/tmp/tailtwin-scratch") == b"done"
    assert visit(server, "strict", "read", "/tmp/tailtwin-scratch") == b"refused"
    assert not Path("/tmp/tailtwin-scratch").exists()


def test_it_sees_no_other_functions_process_or_channel(server):
    (other,) = server.status().pools["trusted"].pids
    assert psutil.Process(other).name() == "tt:trusted"
    for pid in (other, server.pid):
        assert visit(server, "strict", "list", f"/proc/{pid}/fd") == b"refused"
    pids = filter(str.isdigit, json.loads(visit(server, "strict", "list", "/proc")))
    names = {visit(server, "strict", "read", f"/proc/{pid}/comm").strip() for pid in pids}
    assert names == {b"bwrap", b"tt-launcher", b"tt:strict"}

    def shared_memory(function):
        lines = Path(f"/proc/{server.status().pools[function].pids[0]}/maps").read_text().splitlines()
        return {line.split()[4] for line in lines if "memfd:" in line}

    assert shared_memory("strict") and shared_memory("strict").isdisjoint(shared_memory("trusted"))


@pytest.mark.parametrize("function", ["strict", "trusted"])
def test_it_cannot_reach_the_control_socket_even_among_its_files(server, function):
    assert visit(server, function, "connect", server.control) == b"refused"


def test_the_network_and_the_environment_must_be_asked_for(server):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert visit(server, "strict", "connect", listener.getsockname()) == b"refused"
        assert visit(server, "trusted", "connect", listener.getsockname()) == b"done"
    assert visit(server, "strict", "getenv", "TAILTWIN_TEST_WORD") == b"refused"
    assert visit(server, "trusted", "getenv", "TAILTWIN_TEST_WORD") == b"word"


ON_A_TERMINAL = """
import fcntl, json, os, sys, termios, tailtwin

def terminals(ctx, payload):
    def works(deed, *arguments):
        try:
            return deed(*arguments) is not None
        except OSError:
            return False

    pids = filter(str.isdigit, os.listdir("/proc")) if payload else ["self"]
    attached = any(open(f"/proc/{pid}/stat").read().rpartition(")")[2].split()[4] != "0" for pid in pids)
    opens = works(os.open, "/dev/tty", os.O_RDONLY)
    if not os.fork():
        os.setsid()
        os._exit(works(fcntl.ioctl, 2, termios.TIOCSCTTY, 1) if payload else 0)
    return json.dumps([attached, opens, works(os.tcgetpgrp, 2), bool(os.wait()[1])]).encode()

if __name__ == "__main__":
    os.login_tty(os.open(sys.argv[1], os.O_RDWR))
    for isolation, payload in (("process", b""), ("sandbox", b"all")):
        functions = {"f": {"handler": f"{__file__}:terminals"}}
        with tailtwin.serve({"functions": functions, "runtime": {"isolation": isolation}}) as server:
            print(server.call("f", payload).decode(), flush=True)
"""


def test_no_process_in_it_has_the_engines_terminal_or_can_take_it(tmp_path):
    """Only a controlling terminal can be typed into. This one is the test's own."""
    need("bwrap")
    (script := tmp_path / "on_a_terminal.py").write_text(ON_A_TERMINAL)
    screen, terminal = os.openpty()
    with open(screen) as lines, open(terminal):  # noqa: PTH123 (descriptors)
        subprocess.run([sys.executable, script, os.ttyname(terminal)], check=True, timeout=60)
        plain, sandboxed = json.loads(lines.readline()), json.loads(lines.readline())
    assert plain == [True, True, True, False]
    assert sandboxed == [False] * 4


def test_its_memory_is_limited(server):
    assert visit(server, "strict", "allocate", 50 * 2**20) == b"done"
    assert visit(server, "strict", "allocate", 300 * 2**20) == b"refused"


def test_a_sandbox_that_dies_is_replaced(server):
    (pid,) = server.status().pools["strict"].pids
    psutil.Process(pid).parent().kill()
    eventually(lambda: not psutil.pid_exists(pid) and post(server, "strict", b'["rest", 0]')[0] == 200)


@pytest.mark.parametrize(("bwrap", "message"), [(None, "needs bubblewrap"), ("exit 1", "cannot be started")])
def test_with_no_sandbox_to_be_had_the_engine_does_not_start(tmp_path, monkeypatch, bwrap, message):
    if bwrap:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{bwrap}\n")
        (tmp_path / "bwrap").chmod(0o700)
    monkeypatch.setenv("PATH", os.fspath(tmp_path))
    scenario = {"functions": {"f": {"steps": []}}, "runtime": {"isolation": "sandbox"}}
    with pytest.raises((tailtwin.InputError, tailtwin.EngineError), match=message):
        tailtwin.serve(scenario).__enter__()
