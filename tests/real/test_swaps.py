import asyncio
import importlib
import json
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count, cycle, islice
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner
from live import eventually, post
from msgspec.structs import replace

import tailtwin
from tailtwin.cli import main
from tailtwin.model.certificate import Certificate, application_digest
from tailtwin.model.reading import deploy
from tailtwin.policies.choosing import scenario_as_written
from tailtwin.policies.stamping import stamp_of
from tailtwin.real import swapping
from tailtwin.real.guard import Totals
from tailtwin.real.keeper import Change
from tailtwin.validation.trial import try_out

POLICIES = Path(__file__).with_name("swap_policies.py")


async def front(ctx, payload):
    return await ctx.call("back", payload)


async def back(ctx, payload):
    await ctx.wait("200us")
    return payload


SCENARIO = {
    "functions": {"front": {"handler": front}, "back": {"handler": back, "workers": 2}},
    "load": {"mix": {"front": 1}},
}


@pytest.fixture(scope="module")
def server():
    with tailtwin.serve(SCENARIO) as server:
        yield server


@contextmanager
def traffic(server, clients=6):
    """Every request must come back with its own payload."""
    stop, numbers, answered = threading.Event(), count(), []

    def client():
        while not stop.is_set():
            payload = b"%d" % next(numbers)
            assert post(server, "front", payload) == (200, payload)
            answered.append(payload)

    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(client) for _ in range(clients)]
        try:
            eventually(lambda: answered)
            yield answered
        finally:
            stop.set()
    for future in running:
        future.result()


def certificate_for(scenario, preset="tailtwin", **policies):
    return Certificate(
        policies={kind: stamp_of(kind, chosen) for kind, chosen in policies.items()},
        replaces={},
        application={},
        application_digest=application_digest(scenario_as_written(tailtwin.load_scenario(scenario))),
        runtime={"preset": preset},
        platform={},
        loads=[],
        scaled_by=None,
        version="",
    )


def test_a_certificate_holds_for_steps_that_spell_out_their_defaults():
    def digest(step, option):
        steps = [{"choice": [{"steps": [{"call": "g"} | step]} | option, {"weight": 2}]}]
        return certificate_for({"functions": {"f": {"steps": steps}, "g": {"steps": []}}}).application_digest

    assert digest({}, {}) == digest({"chance": 1, "detach": False, "steps": []}, {"weight": 1})
    assert digest({}, {}) not in (digest({"chance": 0.5}, {}), digest({}, {"weight": 3}))


@pytest.mark.parametrize("runtime", [{}, {"nodes": 2, "cores": 1}], ids=["one node", "two nodes"])
def test_many_swaps_under_load_lose_nothing(runtime):
    changes = [
        {"ordering": f"{POLICIES}:Bookkeeper"},
        {"concurrency": {"use": "fixed", "limit": 1}},
        {"balancer": f"{POLICIES}:LastNode"},
        {"ordering": "shortest-first"},
        {"concurrency": "nightcore"},
        {"balancer": "round-robin"},
    ]
    with tailtwin.serve(SCENARIO | {"runtime": runtime}, transcribe=True) as server:
        with traffic(server) as answered:
            for change in islice(cycle(changes), 36):
                tailtwin.swap(server.control, change, force=True)
        status = server.status()
        assert Counter(swap.cause for swap in status.swaps) == {"forced": 36}
        assert status.policies.items() >= (changes[3] | changes[4] | changes[5]).items()
        assert status.requests.completed == status.requests.offered == len(answered)
        assert status.functions["back"].calls == len(answered)
        for transcript in server.transcripts():
            assert transcript.replay(server.deployment).decisions == transcript.decisions


@pytest.mark.parametrize(
    ("how", "told"),
    [("raises", "ZeroDivisionError"), ("babbles", "'soon'"), ("loops", "too long"), ("dozes", "too long")],
)
def test_a_policy_that_goes_wrong_is_rolled_back_and_loses_no_request(server, tmp_path, how, told):
    tailtwin.swap(server.control, ordering="lifo", force=True)
    turncoat = {"use": f"{POLICIES}:Turncoat", "sign": str(tmp_path / "sign"), "how": how}
    with traffic(server):
        tailtwin.swap(server.control, ordering=turncoat, force=True)
        (tmp_path / "sign").touch()
        eventually(lambda: server.status().policies["ordering"] == "lifo")
    status = server.status()
    assert (status.swaps[-1].cause, status.faults) == ("fault", [])
    assert told in status.swaps[-1].reason


@pytest.mark.parametrize(("how", "told"), [("raises", "ZeroDivisionError"), ("crashes", "status 7")])
def test_a_candidate_that_fails_its_trial_never_reaches_the_engine(server, how, told):
    before = server.status().swaps
    with pytest.raises(tailtwin.PolicyError, match=told):
        turncoat = {"use": f"{POLICIES}:Turncoat", "sign": __file__, "how": how}
        tailtwin.swap(server.control, ordering=turncoat, force=True)
    assert server.status().swaps == before


def test_a_candidate_is_tried_beside_the_policies_in_use(tmp_path):
    (gone := tmp_path / "gone.py").write_text(POLICIES.read_text())
    policies = {"concurrency": {"use": "fixed", "limit": 1}, "balancer": f"{gone}:LastNode"}
    with tailtwin.serve(SCENARIO | {"policies": policies}) as server:
        gone.unlink()
        with pytest.raises(tailtwin.PolicyError, match="the limit is 1"):
            tailtwin.swap(server.control, ordering=f"{POLICIES}:Roomy", force=True)
        tailtwin.swap(server.control, concurrency={"use": "fixed", "limit": 2}, force=True)
        assert tailtwin.swap(server.control, ordering=f"{POLICIES}:Roomy", force=True).swaps


def test_the_guard_rolls_back_a_policy_that_lets_nothing_finish(server, tmp_path):
    strangler = {"use": f"{POLICIES}:Strangler", "sign": str(tmp_path / "sign")}
    tailtwin.swap(server.control, concurrency=strangler, force=True, guard="p99<200ms")
    with traffic(server):
        (tmp_path / "sign").touch()
        eventually(lambda: server.status().policies["concurrency"] == "unlimited")
    assert server.status().swaps[-1].cause == "guard"


def test_a_guard_on_the_mean_sees_requests_that_never_finish(server, tmp_path):
    strangler = {"use": f"{POLICIES}:Strangler", "sign": str(tmp_path / "sign")}
    tailtwin.swap(server.control, concurrency=strangler, force=True, guard="mean<2ms")
    (tmp_path / "sign").touch()
    with traffic(server):
        eventually(lambda: server.status().policies["concurrency"] == "unlimited")
    assert server.status().swaps[-1].cause == "guard"


def test_a_guard_needs_time_to_watch(server):
    with pytest.raises(tailtwin.InputError, match="time to watch"):
        tailtwin.swap(server.control, ordering="lifo", force=True, guard="p99<1ms", watch="0s")


def test_the_guard_adds_up_misses_that_are_too_few_in_any_one_window(monkeypatch):
    monkeypatch.setattr(swapping, "GUARD_GLANCE_S", 0.001)
    monkeypatch.setattr(swapping, "GUARD_WINDOW_S", 0)
    asked = count()

    async def ask_keepers(method, *arguments):
        return [
            {"ordering": "fifo"} if method == "names" else {} if method == "faults" else Change("a", "b", 0)
        ]

    async def ask_totals(goals):
        slow = next(asked) // 4
        return [[Totals(slow, slow, 0)]]

    async def causes():
        swapper = swapping.Swapper(deploy(SCENARIO), 0, ask_keepers, ask_totals)
        await swapper.swap(swapping.Order({"ordering": "lifo"}, "forced", guard="p99<1ms", watch_s=30))
        for _ in range(500):
            if len(swapper.history) < 2:
                await asyncio.sleep(0.01)
        return [record.cause for record in swapper.history]

    assert asyncio.run(causes()) == ["forced", "guard"]


def test_a_roll_back_passes_over_a_policy_that_can_no_longer_be_made(server, tmp_path):
    table, sign = tmp_path / "table", tmp_path / "sign"
    table.touch()
    turncoat = {"use": f"{POLICIES}:Turncoat", "sign": str(sign), "how": "raises"}
    for policy in ("lifo", {"use": f"{POLICIES}:Reader", "file": str(table)}, turncoat):
        tailtwin.swap(server.control, ordering=policy, force=True)
    table.rename(sign)
    with traffic(server):
        eventually(lambda: server.status().policies["ordering"] == "lifo")


def test_nodes_that_start_after_two_swaps_are_rolled_back_to_the_first(tmp_path):
    with tailtwin.serve(SCENARIO, {"runtime.nodes": 2}) as server:
        for policy in (
            "lifo",
            {"use": f"{POLICIES}:Turncoat", "sign": str(tmp_path / "sign"), "how": "raises"},
        ):
            tailtwin.swap(server.control, ordering=policy, force=True)
        pids = {node.pid for node in server.status().nodes}
        for pid in pids:
            psutil.Process(pid).kill()
        eventually(lambda: len({node.pid for node in server.status().nodes} - pids) == 2)
        (tmp_path / "sign").touch()
        server.call("front")
        eventually(lambda: server.status().swaps[-1].cause == "fault")
        assert server.status().policies["ordering"] == "lifo"


@pytest.mark.parametrize("home", ["{}/swap_ours/mine.py", "swap_ours.mine"], ids=["file", "module"])
def test_a_node_that_starts_later_runs_the_text_that_was_swapped_in(tmp_path, monkeypatch, home):
    def write(word):
        (tmp_path / "swap_ours/mine.py").write_text(
            f"import os\nfrom tailtwin.policies import Ordering\nclass Mine(Ordering):\n"
            f"  def __init__(self): open(f'{tmp_path}/{{os.getpid()}}.{word}', 'w').close()\n"
        )

    (tmp_path / "swap_ours").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    write("certified")
    with tailtwin.serve(SCENARIO, {"runtime.nodes": 2}) as server:
        tailtwin.swap(server.control, ordering=f"{home.format(tmp_path)}:Mine", force=True)
        write("edited")
        pids = [node.pid for node in server.status().nodes]
        psutil.Process(pids[0]).kill()
        (late,) = eventually(lambda: {node.pid for node in server.status().nodes}.difference(pids))
    assert [path.suffix for path in tmp_path.glob(f"{late}.*")] == [".certified"]


def test_a_class_is_swapped_in_from_a_module_that_the_engine_cannot_import(server, tmp_path, monkeypatch):
    (tmp_path / "swap_weights.py").write_text("WEIGHT = 1\n")
    (tmp_path / "swap_theirs.py").write_text(
        "import swap_weights\nfrom tailtwin.policies import Ordering\n"
        "class Plain(Ordering):\n  def rank(self, call, now_ns): return 0\n"
        "class Needy(Ordering):\n  def rank(self, call, now_ns): return swap_weights.WEIGHT\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    theirs = importlib.import_module("swap_theirs")
    assert "Plain" in tailtwin.swap(server.control, ordering=theirs.Plain(), force=True).swaps[0].after
    assert post(server, "front", b"x") == (200, b"x")
    with pytest.raises(tailtwin.InputError, match=r"cannot import .*swap_weights"):
        tailtwin.swap(server.control, ordering=theirs.Needy, force=True)


def test_a_trial_that_loops_ends_with_the_command_that_started_it(server, tmp_path):
    mine, told = tmp_path / "mine.py", tmp_path / "pid"
    mine.write_text(f"import os\nos.symlink(str(os.getpid()), {str(told)!r})\nwhile True: pass\n")
    call = f"import tailtwin; tailtwin.swap({str(server.control)!r}, ordering='{mine}:Mine', force=True)"
    with subprocess.Popen([sys.executable, "-c", call]) as command:
        eventually(told.is_symlink)
        trial = psutil.Process(int(told.readlink().name))
        command.kill()
    with suppress(psutil.NoSuchProcess):
        try:
            eventually(lambda: trial.status() == psutil.STATUS_ZOMBIE)
        finally:
            trial.kill()


def test_an_application_that_mostly_waits_can_be_tried():
    scenario = {"functions": {"f": {"steps": [{"work": "10us"}, {"wait": "20s"}]}}}
    served = swapping.Served(scenario, {"f": 1}, "", "tailtwin")
    with pytest.raises(tailtwin.PolicyError, match="ZeroDivisionError"):
        try_out(served, {"ordering": {"use": f"{POLICIES}:Turncoat", "sign": __file__, "how": "raises"}}, {})
    try_out(served, {"ordering": "lifo"}, {})


def test_the_guard_leaves_a_policy_that_meets_the_goal(server):
    with traffic(server):
        tailtwin.swap(server.control, ordering="deadline", force=True, guard="p99<20s, lost<1%")
        began_s = server.status().uptime_s
        eventually(lambda: server.status().uptime_s > began_s + 0.6)
    assert server.status().policies["ordering"] == "deadline"


def test_a_roll_back_is_to_the_code_that_ran_and_not_to_the_edited_file(server, tmp_path):
    mine, sign = tmp_path / "mine.py", tmp_path / "sign"
    source = (
        "import os\nfrom tailtwin.policies import Ordering\nclass Mine(Ordering):\n  def rank(self, c, t):\n"
    )
    for answer in ("0", f"None if os.path.exists({str(sign)!r}) else 0"):
        mine.write_text(f"{source}    return {answer}\n")
        tailtwin.swap(server.control, ordering=f"{mine}:Mine", force=True)
    sign.touch()
    with traffic(server) as answered:
        eventually(lambda: server.status().swaps[-1].cause == "fault")
        so_far = len(answered)
        eventually(lambda: len(answered) > so_far + 200)
    status = server.status()
    assert (status.policies["ordering"], status.faults) == (f"{mine}:Mine", [])


def test_a_swap_needs_a_certificate_that_matches(server, tmp_path):
    mine, file = tmp_path / "mine.py", tmp_path / "certificate.json"
    mine.write_text(POLICIES.read_text())
    policy = f"{mine}:Bookkeeper"

    def swap(*arguments):
        return CliRunner().invoke(main, ["swap", "--control", str(server.control), *arguments])

    def refusal(certificate, *arguments):
        certificate.save(file)
        outcome = swap(*arguments, "--certificate", str(file))
        assert outcome.exit_code == 2
        return outcome.stderr

    right = certificate_for(SCENARIO, ordering=policy, concurrency={"use": "fixed", "limit": 3})
    assert "needs a certificate" in swap(f"ordering={policy}").stderr
    assert "not lifo" in refusal(right, "ordering=lifo")
    assert "no balancer" in refusal(right, "balancer=random")
    assert "'limit': 4" in refusal(right, "concurrency=fixed", "concurrency.limit=4")
    assert "another application" in refusal(certificate_for("w1", ordering="lifo"), "ordering=lifo")
    assert "preset" in refusal(certificate_for(SCENARIO, "nightcore", ordering="lifo"), "ordering=lifo")
    joint = replace(right, replaces={"concurrency": stamp_of("concurrency", "unlimited")})
    assert "together with concurrency = fixed" in refusal(joint, f"ordering={policy}")
    assert "did you mean 'ordering'" in refusal(right, "orderin=lifo")

    accepted = swap(f"ordering={policy}", "--certificate", str(file), "--json")
    assert json.loads(accepted.stdout)["swaps"][0]["cause"] == "certified"
    mine.write_text(mine.read_text().replace("-call.received_ns", "0"))
    assert "has changed" in refusal(right, f"ordering={policy}")


@pytest.mark.parametrize("run", [tailtwin.simulate, tailtwin.measure], ids=["simulated", "live"])
def test_a_scheduled_swap_takes_over_the_queue(run):
    """Nothing starts until the swap, which must then start what was queued."""
    scenario = {
        "functions": {"f": {"steps": [{"work": "10us"}]}},
        "warmup": "0s",
        "duration": "400ms",
        "load": {"arrivals": "recorded", "times": ["1ms", "2ms", "3ms"]},
        "runtime": {"cores": 1},
        "policies": {"concurrency": {"use": f"{POLICIES}:Strangler", "sign": __file__}},
        "swaps": [
            {"at": "50ms", "ordering": f"{POLICIES}:Bookkeeper"},
            {"at": "100ms", "concurrency": "aimd"},
        ],
    }
    result = run(scenario)
    assert result.requests.completed == 3
    assert result.latency_us.p50 > 97_000
