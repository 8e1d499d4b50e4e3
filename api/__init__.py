"""tailtwin: simulate microsecond-scale microservices, and find the policy with the best tail."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tailtwin import freshness

freshness.check()

# Names load on first use, which keeps `tailtwin --help` quick.
_HOMES = {
    "tailtwin.explore.comparison": ["Comparison", "compare"],
    "tailtwin.explore.explaining": ["Explanation", "explain"],
    "tailtwin.explore.reporting": ["figures", "report", "save_figures"],
    "tailtwin.explore.sizing": ["Sizing", "size"],
    "tailtwin.explore.training": ["Training", "train"],
    "tailtwin.explore.tuning": ["Tuning", "tune"],
    "tailtwin.logbook.errors": ["Aborted", "Expired", "LogError"],
    "tailtwin.model.application": ["Function", "Option", "RequestKind", "Service", "Step", "Workers"],
    "tailtwin.model.context": ["CallFailed", "Context"],
    "tailtwin.model.errors": ["EngineError", "InputError", "PolicyError"],
    "tailtwin.model.load": ["Burst", "Load", "Stage"],
    "tailtwin.model.reading": ["load_scenario"],
    "tailtwin.model.result": ["Result", "load_result"],
    "tailtwin.model.scenario": ["Group", "Scenario", "Swap"],
    "tailtwin.model.units": ["nanoseconds"],
    "tailtwin.real.cluster": ["engine", "gateway"],
    "tailtwin.real.succession": ["deploy"],
    "tailtwin.real.control": ["status"],
    "tailtwin.real.log_node": ["log_node"],
    "tailtwin.real.serving": ["Server"],
    "tailtwin.sim.simulation": ["Simulation", "simulate"],
    "tailtwin.traces.export": ["export_otlp"],
    "tailtwin.traces.generator": ["generate"],
    "tailtwin.traces.graphs": ["call_graph", "save_graph"],
    "tailtwin.validation.calibration": ["calibrate"],
    "tailtwin.validation.swapping": ["swap"],
    "tailtwin.validation.validating": ["Validation", "validate"],
    "tailtwin.model.certificate": ["Certificate", "load_certificate"],
    "tailtwin.validation.importing": ["import_traces"],
    "tailtwin.validation.log_check": ["log_check"],
    "tailtwin.validation.measuring": ["measure", "serve"],
    "tailtwin.validation.replaying": ["replay"],
    "tailtwin.validation.reproducing": ["reproduce"],
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME_OF)

if TYPE_CHECKING:
    from tailtwin.explore.comparison import Comparison as Comparison
    from tailtwin.explore.comparison import compare as compare
    from tailtwin.explore.explaining import explain as explain
    from tailtwin.explore.reporting import figures as figures
    from tailtwin.explore.reporting import report as report
    from tailtwin.explore.reporting import save_figures as save_figures
    from tailtwin.explore.sizing import size as size
    from tailtwin.explore.training import train as train
    from tailtwin.explore.tuning import tune as tune
    from tailtwin.model.reading import load_scenario as load_scenario
    from tailtwin.real.cluster import engine as engine
    from tailtwin.real.cluster import gateway as gateway
    from tailtwin.real.control import status as status
    from tailtwin.real.succession import deploy as deploy
    from tailtwin.sim.simulation import Simulation as Simulation
    from tailtwin.sim.simulation import simulate as simulate
    from tailtwin.traces.export import export_otlp as export_otlp
    from tailtwin.traces.generator import generate as generate
    from tailtwin.traces.graphs import call_graph as call_graph
    from tailtwin.validation.calibration import calibrate as calibrate
    from tailtwin.validation.importing import import_traces as import_traces
    from tailtwin.validation.measuring import measure as measure
    from tailtwin.validation.measuring import serve as serve
    from tailtwin.validation.replaying import replay as replay
    from tailtwin.validation.reproducing import reproduce as reproduce
    from tailtwin.validation.swapping import swap as swap
    from tailtwin.validation.validating import validate as validate


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("tailtwin.model.result").version()
    if name not in _HOME_OF:
        raise AttributeError(f"module 'tailtwin' has no attribute {name!r}")
    return getattr(import_module(_HOME_OF[name]), name)


def __dir__() -> list[str]:
    return __all__
