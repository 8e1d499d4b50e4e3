"""Each page is followed from top to bottom, in a folder of its own, as a reader would.

To be quick and sure, runs are cut short, and in `validate` a simulated run stands in for each live one.
"""

import ast
import inspect
import re
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest
from click.testing import CliRunner
from manual import PAGES, blocks_of

import tailtwin
from tailtwin.cli import main
from tailtwin.model import reading
from tailtwin.model.func_config import with_methods_written_out
from tailtwin.model.runtime import resolve_runtime
from tailtwin.model.scenario import Scenario
from tailtwin.model.schema import convert

# These take long, or need other hosts, servers or generated code. They are only parsed.
PARSED_COMMANDS = {"calibrate", "reproduce", "size", "tune"}
PARSED_PAGES = {"cluster", "languages", "rpc"}
PARSED_BLOCKS = ("tailtwin log-node",)
ONE_PROCESS = ["--jobs", "1"]
QUICKER = {
    "check": ["--examples", "2"],
    "compare": ["--replications", "2", *ONE_PROCESS],
    "train": ["--loads", "500", "--threads", "SIP1", *ONE_PROCESS],
}

# What the pages take for granted.
APP = """
functions.front.steps = [{ work = "50us" }, { call = "search_Nearby" }]
functions.search_Nearby.steps = [{ work = "200us" }]
load.rate = 2000
runtime.cores = 2
"""
FILES = {
    "app.toml": APP,
    "host.toml": 'platform.epoll = "1us"',
    "mine.py": "from tailtwin.policies import Ordering\nclass Mine(Ordering): ...",
    "spans.csv": "request,span,parent,service,start (us),took\na,1,,front,0,2\nb,1,,front,9000,3",
}


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    settings = {"duration": "50ms", "warmup": "0s", "platform.preset": "ideal"}
    run = tailtwin.Simulation(tomllib.loads(APP), settings, record=True)
    run.run()
    tailtwin.export_otlp(run.recording(), file := tmp_path_factory.mktemp("traces") / "spans.json")
    return file


@pytest.fixture
def desk(page, tmp_path, monkeypatch, traces, simulated_engine):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)
    Path("jaeger.json").symlink_to(traces)
    # A verdict needs 500 requests.
    short = {"duration": "400ms" if "tailtwin validate" in page.read_text() else "20ms", "warmup": "20ms"}
    read = reading._read
    monkeypatch.setattr(reading, "_read", lambda path: read(path) | short)
    monkeypatch.setattr("tailtwin.sim.capacity.PILOT_CALLS", 2000)
    monkeypatch.setattr("tailtwin.explore.comparison.MAX_REPLICATIONS", 5)
    with ExitStack() as background:
        yield background


def run_command(words, background):
    if words[0] == "serve":
        words = [word for word in words if word != "&"]
        command = [sys.executable, "-m", "tailtwin", *words, "--port", "0"]
        server = background.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        background.callback(server.terminate)
        assert server.stdout.readline().startswith("Serving")
    else:
        outcome = CliRunner().invoke(main, [*words, *QUICKER.get(words[0], [])], catch_exceptions=False)
        print(outcome.output)
        assert outcome.exit_code == 0, words


async def client(ctx, payload):
    return await ctx.call("shown", b"7")


def run_python(code, names):
    """A block that awaits is a handler's body. Each handler that a block gives is called once."""
    known = set(names)
    if code.co_flags & inspect.CO_COROUTINE:

        async def body(ctx, payload):
            await eval(code, {"ctx": ctx})

        handlers = [body]
    else:
        exec(code, names)
        handlers = [names[name] for name in names.keys() - known if inspect.iscoroutinefunction(names[name])]
    for handler in handlers:
        functions = {name: {"steps": [{"work": "1us"}]} for name in ("users", "take_seat")}
        functions |= {"client": {"handler": client}, "shown": {"handler": handler}}
        load = {"arrivals": "recorded", "times": ["0ms"], "mix": {"client": 1}}
        result = tailtwin.simulate({"functions": functions, "load": load, "logbook": {}, "warmup": "0s"})
        assert (result.errors, result.requests.completed) == ({}, 1)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_examples_work(page, desk):
    names = {"__name__": "__main__"}
    for block in blocks_of(page):
        runs = page.stem not in PARSED_PAGES and not block.text.startswith(PARSED_BLOCKS)
        if file := re.match(r"# (\w+\.(py|toml))\n", block.text):
            Path(file[1]).write_text(block.text)
        if block.language == "toml":
            tables = tomllib.loads(block.text)
            resolve_runtime(convert(with_methods_written_out(tables), Scenario).runtime)
            if runs and "functions" in tables:
                assert tailtwin.simulate(tables, {"duration": "50ms"}).requests.completed
        if block.language == "python":
            code = compile(block.text, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if runs:
                run_python(code, names)
        for words in block.commands:
            if runs and words[0] not in PARSED_COMMANDS:
                run_command(words, desk)
            else:
                main.commands[words[0]].make_context(words[0], [word for word in words[1:] if word != "&"])
