"""Reruns the papers' studies."""

import pkgutil
from collections.abc import Callable
from importlib import import_module

from msgspec.structs import replace

from tailtwin.model.errors import unknown
from tailtwin.model.result import version
from tailtwin.validation import studies
from tailtwin.validation.bench import Bench
from tailtwin.validation.claims import Reproduction


def study_names() -> list[str]:
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(studies.__path__)]


def reproduce(
    *names: str | None, jobs: int | None = None, progress: Callable[[float], object] | None = None
) -> Reproduction:
    """Hold the simulator against the papers: the named studies, or all of them."""
    chosen = [name.strip().casefold().replace("_", "-") for name in names if name] or study_names()
    for name in chosen:
        if name not in study_names():
            raise unknown("study", name, study_names())
    modules = {name: import_module(f"{studies.__name__}.{name.replace('-', '_')}") for name in chosen}
    expected_seconds = sum(module.CPU_SECONDS for module in modules.values())

    def on_work(cpu_seconds: float) -> None:
        if progress:
            progress(min(1, cpu_seconds / expected_seconds))

    with Bench(jobs, on_work) as bench:
        claims = [
            replace(claim, study=name) for name, module in modules.items() for claim in module.claims(bench)
        ]
    return Reproduction(claims, version())
