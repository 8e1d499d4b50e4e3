"""One conformance suite, for each language."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from live import eventually, post
from outside import need
from polyglot import LANGUAGES, SOURCES, handler_in, polyglot
from scenarios import UNSANITIZED, arriving

import tailtwin
from tailtwin.model.certificate import application_digest
from tailtwin.model.reading import deploy
from tailtwin.model.recording import STAGES
from tailtwin.real.run import Run

LIMIT = 2**24


@pytest.fixture(scope="module", params=LANGUAGES)
def language(request):
    return request.param


@pytest.fixture(scope="module")
def server(language):
    others = {
        "python": {"handler": handler_in("python")},
        "meet": {"handler": f"{SOURCES}/obey.py:meet", "workers": {"per_thread": 1000}},
        "slow": {"steps": [{"wait": "1s"}]},
        f"{language}-timed": {"handler": handler_in(language), "timeout": "300ms", "workers": 1},
    }
    with tailtwin.serve(polyglot(language, **others)) as served:
        yield served


@pytest.mark.parametrize("size", [0, 1, 961, 70_000, LIMIT - 32])
def test_payloads_arrive_intact_both_ways(server, language, size):
    payload = os.urandom(size)
    assert server.call(language, b"echo " + payload) == payload
    assert server.call(language, b"try python echo " + payload) == payload


def test_it_calls_itself(server, language):
    name = language.encode()
    assert server.call(language, b"call %s " % name * 20 + b"echo x") == b"%s " % name * 20 + b"x"


def test_it_makes_many_calls_in_a_row(server, language):
    before = server.status().functions["python"].calls + (language == "python")
    server.call(language, b"repeat python 300")
    assert server.status().functions["python"].calls == before + 300


def test_its_calls_overlap(server, language):
    assert [server.call(language, b"both meet 2") for _ in range(20)] == [b"metmet"] * 20


def test_it_serves_many_at_once(server, language):
    with ThreadPoolExecutor(80) as clients:
        assert set(clients.map(server.call, [language] * 80, [b"try meet 80"] * 80)) == {b"met"}


def test_a_failure_reaches_its_caller_and_its_owner(server, language):
    assert post(server, language, b"nonsense")[0] == 500
    assert ("it returned 7" if language == "c" else "no such order") in server.status().errors[language]
    assert post(server, language, b"call python nonsense")[0] == 500
    assert server.call(language, b"try python nonsense") == b"caught"
    assert server.call(language, b"try absent x") == b"caught"


def test_an_output_over_the_limit_fails(server, language):
    assert len(server.call(language, b"zeros %d" % LIMIT)) == LIMIT
    lost = server.status().lost_workers
    assert post(server, language, b"zeros %d" % (LIMIT + 1))[0] == 500
    assert server.status().lost_workers == lost


def test_a_call_that_times_out_is_given_up(server, language):
    assert post(server, f"{language}-timed", b"call slow")[0] == 504
    eventually(lambda: not server.status().pools[f"{language}-timed"].running)


@pytest.mark.parametrize(("order", "status"), [(b"exit", 500), (b"spin", 504)])
def test_a_worker_that_dies_or_sticks_is_replaced(server, language, order, status):
    def pid():
        return int(
            eventually(lambda: (answer := post(server, f"{language}-timed", b"pid"))[0] == 200 and answer[1])
        )

    before = pid()
    assert post(server, f"{language}-timed", order)[0] == status
    eventually(lambda: not psutil.pid_exists(before))
    assert pid() != before


@pytest.mark.parametrize("runtime", [{"preset": "nightcore"}, {"isolation": "sandbox"}], ids=str)
def test_one_request_from_curl_passes_through_every_language(runtime):
    need("curl", *["bwrap"] * ("isolation" in runtime))
    with tailtwin.serve(polyglot(*LANGUAGES, runtime=runtime)) as server:
        order = "call c call go call node both c echo !"
        command = ["curl", "-sS", "--noproxy", "*", "-d", order, f"{server.url}/function/python"]
        assert subprocess.check_output(command, timeout=60, env=UNSANITIZED) == b"python c go !!"
        assert server.status().calls.internal == 5


def test_a_callee_draws_the_same_whoever_calls_it():
    draws = set()
    for language in LANGUAGES:
        with tailtwin.serve(polyglot(language, draw={"handler": f"{SOURCES}/obey.py:draw"})) as server:
            draws.add(server.call(language, b"try draw"))
    assert len(draws) == 1


def test_steps_stand_for_a_handler_in_the_simulator():
    scenario = polyglot("c") | {"duration": "100ms", "warmup": "0s", "platform": {"preset": "ideal"}}
    settings = {"load.rate": 200, "runtime.cores": 1}
    with pytest.raises(tailtwin.InputError, match="give the function steps"):
        tailtwin.simulate(scenario, settings)
    settings["functions.c.steps"] = [{"wait": "1ms"}]
    simulated, measured = tailtwin.simulate(scenario, settings), tailtwin.measure(scenario, settings)
    assert simulated.latency_us.p50 == pytest.approx(1000, rel=0.01)
    assert measured.errors == {"c": "it returned 7"}
    assert measured.requests.failed == simulated.requests.completed


def test_a_swap_reaches_other_languages_on_many_nodes_whatever_faults_the_scenario_has():
    scenario = polyglot("c", "node", runtime={"nodes": 2, "cores": 1})
    scenario["faults"] = [{"kind": "kill", "node": node, "at": "0s"} for node in (0, 1)]
    with tailtwin.serve(scenario) as server:
        tailtwin.swap(server.control, ordering="lifo", force=True)
        assert server.call("c", b"call node echo x") == b"c x"
        assert server.status().policies["ordering"] == "lifo"


def test_a_certificate_covers_the_script_on_a_command_line(tmp_path):
    written = {"functions": {"f": {"handler": ["sh", str(tmp_path / "f.sh")]}}}
    digests = set()
    for text in ("old", "new"):
        (tmp_path / "f.sh").write_text(text)
        digests.add(application_digest(written))
    assert len(digests) == 2


def test_nightcores_configuration_is_read(tmp_path):
    shutil.copy(handler_in("c"), tmp_path / "libfoo.so")
    entries = [
        {"funcName": "Foo", "funcId": 1, "minWorkers": 2, "maxWorkers": 2},
        {"funcName": "Bar", "funcId": 2, "allowHttpGet": True, "qsAsInput": True},
    ]
    (tmp_path / "func_config.json").write_text(json.dumps(entries))
    echo = {"functions.Bar.handler": lambda ctx, payload: payload}
    with tailtwin.serve(tmp_path / "func_config.json", echo) as server:
        assert server.call("Foo", b"call Bar x") == b"c x"
        assert server.status().pools["Foo"].workers == 2
        assert post(server, "Foo", method="GET")[0] == 405
        status, body = post(server, "Bar?a=1+2&b=%22%C3%A9&c=", method="GET")
        assert (status, json.loads(body)) == (200, {"a": "1 2", "b": '"é', "c": ""})


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ({"f": {"handler": "absent.so"}}, "absent.so: cannot open"),
        ({"f": {"handler": "absent.js"}}, "absent.js: there is no such file"),
        ({"f": {"handler": "absent"}}, "'absent' is not a program"),
        ({"f": {"handler": "a.js"}, "g": {"handler": "a.so", "service": "f"}}, "cannot share a process"),
    ],
)
def test_a_handler_that_cannot_be_run_is_bad_input(functions, message):
    with pytest.raises(tailtwin.InputError, match=message):
        tailtwin.serve({"functions": functions, "load": {"mix": {"f": 1}}}).__enter__()


def test_the_example_builds_and_answers():
    need("make", "cc", "go", "node")
    example = SOURCES.parents[2] / "examples/languages"
    subprocess.run(["make", "-s", "-C", example], check=True)
    with tailtwin.serve(example / "app.toml") as server:
        assert server.call("greet", b"world") == b"Hello, [DLROW]\n"


def test_a_recording_counts_a_c_functions_time_as_work():
    front = {"handler": lambda ctx, payload: ctx.call("c", b"work 5000")}
    tables = polyglot("c", front=front, runtime={"cores": 1}) | {"warmup": "0s", "duration": "50ms"}
    run = Run(deploy(tables | {"load": arriving(0, mix={"front": 1})}), record=True)
    run.run()
    attempts, legs = run.recording().attempts, run.recording().legs
    own = legs[legs["attempt"] == attempts["id"][attempts["function"] == 0]]
    assert own["stages_ns"][:, STAGES.index("work")].sum() >= 5_000_000


@pytest.mark.parametrize("kind", ["c", "node"])
def test_its_traces_have_its_callees(kind, tmp_path):
    front = {"handler": lambda ctx, payload: ctx.call(kind, b"call python echo")}
    settings = {
        "load": {"rate": 100, "mix": {"front": 1}},
        "duration": "200ms",
        "warmup": "0s",
        "runtime.cores": 1,
    }
    tailtwin.measure(polyglot(kind, "python", front=front), settings, otlp=tmp_path / "spans.jsonl")
    tailtwin.import_traces([tmp_path / "spans.jsonl"], tmp_path / "fitted.toml", steps_only=True)
    steps = tailtwin.load_scenario(tmp_path / "fitted.toml").functions[kind].steps
    assert [step.call for step in steps if step.call] == ["python"]
