"""The per-core runtime on the live engine. Its cores are emulated wherever more than one is needed."""

import asyncio
import gc
import http.client
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from live import application, eventually, post
from scenarios import arriving
from test_both_worlds import EVERY_STEP, counts, small

import tailtwin
from tailtwin.model.reading import deploy
from tailtwin.model.recording import STAGES
from tailtwin.policies import Placement
from tailtwin.real.run import Run

EMULATED = {"preset": "pyrosome", "cores": 3, "emulate_cores": True, "grace": "200ms"}


class Apart(Placement):
    """The first core has the clients, the next their calls, and the last the calls that those make."""

    def place(self, call, cores, now_ns):
        return cores[1 if call.parent is None else 2]


class Middle(Placement):
    def place(self, call, cores, now_ns):
        return cores[3 if call.function == "plain" else 1]


async def count(ctx, payload):
    for _ in range(int(payload)):
        while True:
            total, version = await ctx.db_get("total")
            if await ctx.db_set("total", (total or 0) + 1, version):
                break
    return b"%d" % (await ctx.db_get("total"))[0]


async def counters(ctx, payload):
    await ctx.gather(*[ctx.call("count", payload) for _ in range(4)])
    assert await ctx.db_get("total") == (None, 0)


async def die_holding_the_table(ctx, payload):
    gc.unfreeze()
    [process] = [found for found in gc.get_objects() if type(found).__name__ == "CoreProcess"]
    with process.table:
        os._exit(4)


async def leave(ctx, payload):
    async def raising():
        raise KeyboardInterrupt if b"interrupt" in payload else SystemExit

    await (asyncio.create_task(raising()) if b"task" in payload else raising())


async def affinity(ctx, payload):
    return b"%d" % len(os.sched_getaffinity(0))


@pytest.fixture(scope="module")
def server():
    names = ["echo", "relay", "pid", "broken", "careful", "crash", "asyncio_user"]
    late = {"timeout": "100ms"}
    scenario = application(*names, runtime=EMULATED, endless=late, forever=late, plain={"service": "text"})
    scenario["functions"]["holder"] = {"handler": die_holding_the_table}
    scenario["functions"]["leave"] = {"handler": leave}
    with tailtwin.serve(scenario | {"policies": {"placement": Apart}}) as served:
        yield served


def all_up(server, lost):
    def answers():
        with suppress(tailtwin.CallFailed):
            return server.call("careful", b"pid") == b"%d" % server.status().pools["pid"].pids[2]

    eventually(lambda: server.status().lost_workers == lost and answers())


@pytest.mark.parametrize("size", [0, 4096, 4097, 3_000_000])
def test_a_payload_crosses_cores_whole(server, size):
    payload = os.urandom(size)
    assert server.call("relay", payload) == payload


def test_a_function_is_reached_by_its_service(server):
    connection = http.client.HTTPConnection(server.host, server.port)
    connection.request("POST", "/text/plain", b"a")
    assert connection.getresponse().read() == b"A"
    connection.request("GET", "/metrics")
    assert b'function="plain"' in connection.getresponse().read()
    connection.close()


def test_an_exception_or_a_timeout_touches_no_other_service(server):
    before = server.status()
    assert post(server, "broken")[0] == 500
    assert post(server, "forever")[0] == 504
    assert [server.call("careful", name) for name in (b"broken", b"forever")] == [b"failed", b"timed out"]
    for way in b"exit", b"interrupt", b"exit in a task", b"interrupt in a task":
        assert post(server, "leave", way)[0] == 500
    assert server.call("asyncio_user", b"b") == b"bCd\n"
    after = server.status()
    assert after.pools["echo"].pids == before.pools["echo"].pids
    assert "KeyError" in after.errors["broken"]
    eventually(lambda: not server.status().pools["forever"].running)


@pytest.mark.parametrize(
    ("killer", "outcome"), [(b"crash", b"failed"), (b"holder", b"failed"), (b"endless", b"timed out")]
)
def test_an_executor_that_dies_or_hangs_is_replaced_and_stalls_no_other(server, killer, outcome):
    before = server.status()
    assert server.call("careful", killer) == outcome
    assert server.call("echo", b"still") == b"still"
    all_up(server, before.lost_workers + 1)
    pids = server.status().pools["echo"].pids
    assert [pid in before.pools["echo"].pids for pid in pids] == [True, True, False]


def test_the_executor_that_takes_the_network_is_replaced_too(server):
    before = server.status()
    os.kill(before.pools["echo"].pids[0], 9)
    all_up(server, before.lost_workers + 1)
    assert server.status().requests.completed > before.requests.completed


def test_a_measured_run_ends_at_once_if_the_executor_that_has_its_requests_dies():
    scenario = application("crash", runtime=EMULATED | {"cores": 1})
    with pytest.raises(tailtwin.EngineError, match="has ended, with status"):
        tailtwin.measure(scenario, {"load.rate": 100, "duration": "30s"})


def test_a_swapped_placement_reaches_every_executor_and_those_that_start_later(server):
    def place_of_a_call():
        return server.status().pools["pid"].pids.index(int(server.call("careful", b"pid")))

    tailtwin.swap(server.control, placement=Middle, force=True, guard="p99<10s")
    assert place_of_a_call() == 1
    before = server.status()
    assert before.policies["placement"].endswith("Middle")
    os.kill(before.pools["pid"].pids[1], 9)
    eventually(lambda: server.status().lost_workers > before.lost_workers)
    eventually(lambda: place_of_a_call() == 1)
    assert server.call("plain", b"a") == b"A"  # Middle raises at this, and is taken out again.
    eventually(lambda: server.status().policies["placement"].endswith("Apart"))
    assert place_of_a_call() == 2


@pytest.mark.parametrize("runtime", [EMULATED, {}], ids=["pyrosome", "tailtwin"])
def test_concurrent_increments_lose_no_update(runtime):
    functions = {"count": {"handler": count, "workers": 2}, "counters": {"handler": counters}}
    with tailtwin.serve(
        {"functions": functions, "load": {"mix": {"count": 1}}, "runtime": runtime}
    ) as served:
        with ThreadPoolExecutor(3) as clients:
            list(clients.map(served.call, ["counters"] * 3, [b"250"] * 3))
        assert served.call("count", b"0") == b"3000"


def test_an_executor_is_pinned():
    with tailtwin.serve(
        {"functions": {"f": {"handler": affinity}}, "runtime": {"preset": "pyrosome"}}
    ) as served:
        assert served.call("f") == b"1"


@pytest.mark.parametrize("placement", ["work-stealing", {"use": "hard-partition", "fuse": "always"}], ids=str)
def test_both_worlds_make_the_same_calls(placement):
    runtime = EMULATED | {"dispatcher_cores": 2}
    scenario = small(
        EVERY_STEP, runtime=runtime, policies={"placement": placement}, load={"mix": {"front": 1}}
    )
    measured = tailtwin.measure(scenario)
    assert counts(measured)[:4] == counts(tailtwin.simulate(scenario))[:4]
    assert measured.measurement.emulated
    assert "emulated" in str(measured)


def test_a_recording_counts_the_wait_behind_a_task_as_a_queue():
    scenario = small(
        {"f": [{"work": "100ms"}]}, runtime=EMULATED | {"cores": 1}, load=arriving(30_000, 50_000)
    )
    run = Run(deploy(scenario), record=True)
    run.run()
    assert run.recording().legs["stages_ns"][:, STAGES.index("queue")].sum() > 50_000_000
