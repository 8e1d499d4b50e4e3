import json
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

import tailtwin
from tailtwin.cli import main
from tailtwin.validation import studies
from tailtwin.validation.bench import Bench
from tailtwin.validation.claims import Claim, Point, Reproduction, close_to

STUDY = """
from tailtwin.validation.claims import close_to

CPU_SECONDS = 1

def claims(bench):
    [result] = bench.simulate([("w1", {"duration": "1s"})])
    yield close_to("Table 1", "the mean", 128.6, result.latency_us.mean, 0.1, unit="us", fitted=True)
    yield close_to("Table 2", "the tail", 100, result.latency_us.p99, 0.1, unit="us")
"""


@pytest.fixture
def toy_study(tmp_path, monkeypatch):
    (tmp_path / "toy_paper.py").write_text(STUDY)
    monkeypatch.setattr(studies, "__path__", [str(tmp_path)])
    yield
    sys.modules.pop(f"{studies.__name__}.toy_paper", None)


def test_the_json_has_every_claim_whether_or_not_it_holds(toy_study):
    run = CliRunner().invoke(main, ["reproduce", "--json", "--jobs", "1"])
    first, second = json.loads(run.stdout)["claims"]
    assert first.keys() >= {"study", "claim", "published", "simulated", "fitted", "holds"}
    assert (first["study"], first["fitted"], first["holds"]) == ("toy-paper", True, True)
    assert (second["published"], second["fitted"], second["holds"]) == (100, False, False)


def test_a_claim_that_does_not_hold_is_shown_so(toy_study):
    text = str(tailtwin.reproduce("Toy_Paper", jobs=1))
    assert "1 of 2 claims hold" in text
    assert [row for row in text.splitlines() if "the tail" in row and "DOES NOT HOLD" in row]


def test_the_figures_have_a_panel_for_each_study_and_each_curve():
    claims = [
        replace(close_to("", "", 2, 2.1, 0.1), study="toy", point=Point(panel, "p99", 100))
        for panel in ("hotel", "movie")
    ]
    figures = [plot.figure() for plot in Reproduction(claims, "0").plots()]
    assert [[axes.get_title() for axes in figure.axes] for figure in figures] == [["toy"], ["hotel", "movie"]]


def test_an_unknown_study_is_refused_with_the_nearest():
    run = CliRunner().invoke(main, ["reproduce", "nightcor"])
    assert (run.exit_code, run.stderr) == (
        2,
        "tailtwin: unknown study 'nightcor'; did you mean 'nightcore'?\n",
    )


def test_a_missing_figure_does_not_hold():
    assert not close_to("", "", 1, None, 0.5).holds


def test_numpy_figures_become_json():
    claim = Claim(claim="", published=1, simulated=np.float64(1.23456), fitted=False, holds=np.True_)
    assert json.loads(claim.to_json())["simulated"] == 1.235


def test_results_do_not_depend_on_the_number_of_jobs():
    runs = [("w1", {"duration": "50ms", "warmup": "0s", "seed": seed}) for seed in range(3)]
    with Bench(1) as alone, Bench(2) as shared:
        assert alone.simulate(runs) == shared.simulate(runs)
