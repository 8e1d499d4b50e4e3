"""Each page is followed from top to bottom, in a folder of its own, as a reader would.

To be quick and sure, runs are cut short, and in `validate` a simulated run stands in for each live one.
"""

import ast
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

# These take minutes, or need other hosts, servers or files. They are only parsed.
LONG_COMMANDS = {"calibrate", "check", "reproduce", "size", "train", "tune"}
PARSED_PAGES = {
    "cluster",
    "exploring",
    "languages",
    "libraries",
    "logbook",
    "rpc",
    "threading",
    "trace-formats",
}
QUICKER = {"compare": ["--replications", "2", "--jobs", "1"]}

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
}


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    settings = {"duration": "50ms", "warmup": "0s", "platform.preset": "ideal"}
    run = tailtwin.Simulation(tomllib.loads(APP), settings, record=True)
    run.run()
    tailtwin.export_otlp(run.recording(), file := tmp_path_factory.mktemp("traces") / "spans.json")
    return file


@pytest.fixture
def desk(tmp_path, monkeypatch, traces, simulated_engine):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)
    Path("jaeger.json").symlink_to(traces)
    read = reading._read
    monkeypatch.setattr(reading, "_read", lambda path: read(path) | {"duration": "400ms", "warmup": "50ms"})
    monkeypatch.setattr("tailtwin.sim.capacity.PILOT_CALLS", 2000)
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_examples_work(page, desk):
    runs, names = page.stem not in PARSED_PAGES, {"__name__": "__main__"}
    for block in blocks_of(page):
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
                exec(code, names)
        for words in block.commands:
            if runs and words[0] not in LONG_COMMANDS:
                run_command(words, desk)
            else:
                main.commands[words[0]].make_context(words[0], [word for word in words[1:] if word != "&"])
