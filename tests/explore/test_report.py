"""Each kind of page, in a real browser with no network."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from scenarios import ROOT, UNSANITIZED, ideal

import tailtwin

SCRIPT, FORMULA = "<script>alert(1)</script>", "=1+1"
HOSTILE = {
    "warmup": "10ms",
    "duration": "100ms",
    "functions": {
        SCRIPT: {"steps": [{"work": "exp(30us)"}, {"parallel": [FORMULA, "$a_b$ [bold]\x1b"]}]},
        FORMULA: {"steps": [{"work": "exp(60us)"}]},
        "$a_b$ [bold]\x1b": {"steps": [{"wait": "exp(60us)"}]},
    },
    "load": {"rate": 5000, "mix": {SCRIPT: 1}},
    "runtime": {"cores": 4},
}
HERE = {"jobs": 1, "store": False}
KINDS = {
    "simulate": (lambda: tailtwin.simulate(HOSTILE), ["tail", "over-time", "functions"]),
    "explain": (lambda: tailtwin.explain(HOSTILE), ["breakdown", "breakdown-by-function"]),
    "compare": (
        lambda: tailtwin.compare(
            HOSTILE, {"load.rate": "50%,150%", "policies.ordering": "fifo,lifo"}, **HERE
        ),
        ["latency-against-load", "ranking", "tail", "over-time"],
    ),
    "size": (lambda: tailtwin.size(HOSTILE, "p99<2ms", **HERE), ["size"]),
    "tune": (lambda: tailtwin.tune(HOSTILE, {"runtime.spin": "1us..1ms"}, trials=2, **HERE), ["frontier"]),
}


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"], env=UNSANITIZED)


@contextmanager
def opened(browser, file, sections):
    with browser.new_context(offline=True) as context:
        page, events = context.new_page(), []
        for event in ("console", "pageerror", "dialog", "request"):
            page.on(event, lambda happening: events.append(getattr(happening, "url", happening)))
        page.goto(file.as_uri())
        assert events == [page.url]
        assert page.locator("script").count() == 0
        for section in sections:
            assert page.locator(f"#{section} svg").bounding_box()["height"] > 50
        yield page


@pytest.mark.parametrize("kind", KINDS)
def test_a_page_needs_nothing_else_and_names_stay_text(kind, browser, tmp_path):
    make, sections = KINDS[kind]
    tailtwin.report(make(), tmp_path / "page.html", title=SCRIPT)
    with opened(browser, tmp_path / "page.html", [*sections, "call-graph"]) as page:
        assert page.title() == SCRIPT
        assert page.locator("main table tbody tr").count() > 0
        assert {SCRIPT, FORMULA} <= set(page.locator("#call-graph text").all_text_contents())


def test_the_example_validates_reports_and_swaps_only_if_certified(browser, tmp_path):
    command = [sys.executable, ROOT / "examples/validate_and_swap.py"]
    printed = subprocess.check_output(command, text=True, cwd=tmp_path, timeout=300)
    assert printed.endswith("fifo\n" if (tmp_path / "fifo.json").exists() else "lifo\n")
    with opened(browser, tmp_path / "validation.html", ["simulated-over-measured", "tail", "stages"]) as page:
        assert "measured" in page.locator("#stages text").all_text_contents()


def test_commands_write_pages_and_figures(cli, tmp_path):
    done = cli("simulate", "w2", "--set", "duration=50ms", "--report", "page.html", "--figures", "paper")
    assert (done.returncode, done.stderr) == (0, "")
    assert "<h1>tailtwin simulate w2</h1>" in (tmp_path / "page.html").read_text()
    assert (tmp_path / "paper/tail.pdf").read_bytes().startswith(b"%PDF")
    assert b">p90<" in (tmp_path / "paper/tail.svg").read_bytes()


def test_a_huge_result_makes_a_small_page(tmp_path):
    names = [f"{number}{'<' * 300}" for number in range(2000)]
    functions = {"front": [{"parallel": names}]} | {name: [{"work": "1us"}] for name in names}
    load = {"rate": 1000, "mix": {"front": 1}}
    comparison = tailtwin.compare(ideal(functions, load=load, duration="5ms"), replications=1, **HERE)
    comparison.best.settings = {"policies.ordering": names[0]}
    comparison.rows *= 1500
    tailtwin.report(comparison, tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < 10e6


def test_a_notebook_shows_tables_and_a_figure():
    assert "<table>" in tailtwin.simulate(HOSTILE)._repr_html_()
    shown = tailtwin.explain(HOSTILE)._repr_html_()
    assert ("<table>" in shown, "<svg" in shown, "<script" in shown) == (True, True, False)
