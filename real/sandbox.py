"""The namespaces, under bubblewrap, in which one service runs, and what it is told there."""

import os
import shutil
import sys
from collections.abc import Iterator
from copy import copy
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tailtwin.model.application import Function, every_step
from tailtwin.model.deployment import Deployment
from tailtwin.model.errors import InputError, inside
from tailtwin.model.languages import language_of, split_handler
from tailtwin.model.scenario import Policies
from tailtwin.model.units import memory_bytes
from tailtwin.real import without_terminal
from tailtwin.real.blueprint import Blueprint
from tailtwin.real.programs import command_for

_NAMESPACES = [
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
    *("--die-with-parent", "--proc", "/proc", "--dev", "/dev", "--chdir", "/tmp"),
]
# In place of `--new-session`. It comes first, since bubblewrap leaves a process of its own in the sandbox.
_WITHOUT_TERMINAL = [sys.executable, "-I", "-S", without_terminal.__file__]
# Not the whole of a prefix: applications are often kept in /usr/src, or beside a virtual environment's `bin`.
_OF_A_PREFIX = ("bin", "lib", "lib64", "libexec", "share", "pyvenv.cfg")
_OF_THE_SYSTEM = ("/etc/ld.so.cache", "/etc/alternatives", "/etc/localtime")
_OF_THE_NETWORK = ("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/ssl/certs")
_ENVIRONMENT = ("PATH", "LANG", "LC_ALL", "TZ", "LD_LIBRARY_PATH")


class Sandbox:
    def __init__(self, blueprint: Blueprint, service: str) -> None:
        if not (bubblewrap := shutil.which("bwrap")):
            raise InputError(
                'runtime.isolation: "sandbox" needs bubblewrap, and there is no `bwrap` on the PATH'
            )
        deployment = blueprint.deployment
        functions = deployment.scenario.functions
        own = {name: functions[name] for name, owner in deployment.service_of.items() if owner == service}
        asked = [function.sandbox for function in own.values()]
        self.memory_bytes = max(memory_bytes(one.memory) for one in asked)
        names = {*_ENVIRONMENT, *[name for one in asked for name in one.environment]}
        self.environment = {name: os.environ[name] for name in names & os.environ.keys()} | {"HOME": "/tmp"}
        self.has_joins = not blueprint.joins_are_far and any(
            step.join for function in own.values() for step in every_step(function.steps)
        )
        self.blueprint = copy(blueprint)
        self.blueprint.own_settings = {}
        self.blueprint.marks = None  # They are in memory that all share.
        self.blueprint.deployment = _without_others_code(deployment, service)

        has_network = any(one.network for one in asked)
        paths = [*_installed(), *_OF_THE_NETWORK * has_network]
        for name, function in own.items():
            with inside(f"functions.{name}"):
                paths += _files_of(function)
        self.command = [*_WITHOUT_TERMINAL, bubblewrap, *_NAMESPACES, *["--share-net"] * has_network]
        for scratch in ("/tmp", "/dev/shm"):
            self.command += ["--size", str(self.memory_bytes), "--tmpfs", scratch]
        self.command += [
            *_mounts(paths, blueprint.private_files),
            "--remount-ro",
            "/dev",
            "--remount-ro",
            "/",
        ]


def _without_others_code(deployment: Deployment, service: str) -> Deployment:
    """A handler or a policy that was given as an object would be sent along with the scenario."""
    scenario = deployment.scenario
    functions = {
        name: function
        if deployment.service_of[name] == service
        else replace(function, handler=None, steps=function.steps or [])
        for name, function in scenario.functions.items()
    }
    groups = {name: replace(group, policies=Policies()) for name, group in scenario.groups.items()}
    return Deployment(replace(scenario, functions=functions, policies=Policies(), groups=groups, swaps=[]))


def _installed() -> Iterator[str]:
    """The system's programs and libraries, this Python with its packages, and tailtwin."""
    for prefix in ("/", "/usr", "/usr/local", sys.base_prefix, sys.prefix):
        yield from (str(Path(prefix, part)) for part in _OF_A_PREFIX)
    yield from _OF_THE_SYSTEM
    yield from (folder for folder in sys.path if Path(folder).name in ("site-packages", "dist-packages"))
    here = Path(__file__).parent
    # In a checkout, the packages are folders side by side.
    yield from (str(marker.parent) for marker in here.parent.glob("*/__init__.py"))
    yield from _places_of("tailtwin")


def _files_of(function: Function) -> Iterator[str]:
    handler = function.handler
    for file in function.sandbox.files:
        if not os.path.exists(file):  # noqa: PTH110 (never raises)
            raise InputError(f"sandbox.files: {file} does not exist")
        yield file
    if language_of(handler) in ("Node.js", "program"):
        yield command_for(handler)[0]
    if isinstance(handler, str) and language_of(handler) != "program":
        home = Path(split_handler(handler)[0])
        yield from [str(home)] if home.is_absolute() else _places_of(str(home))
        if language_of(handler) == "Node.js":
            yield from (str(home.with_name(name)) for name in ("node_modules", "package.json"))
    elif callable(handler):
        yield from _places_of(handler.__module__)


def _places_of(module: str) -> list[str]:
    """Of its top package. One that cannot be imported afresh is sent by value."""
    package = module.partition(".")[0]
    specs = (finder.find_spec(package, None) for finder in sys.meta_path)
    spec: Any = next(filter(None, specs), None)
    return [] if spec is None else list(spec.submodule_search_locations or filter(None, [spec.origin]))


def _mounts(paths: list[str], private_files: list[str]) -> list[str]:
    """Each path is read-only, at the place that it has outside. A private file among them is covered."""
    shown: set[Path] = set()
    wanted = {place for path in map(Path, paths) if path.exists() for place in (path, path.resolve())}
    arguments, covers = [], []
    for path in sorted(wanted):
        if path.is_absolute() and shown.isdisjoint(path.parents):
            shown.add(path)
            arguments += ["--ro-bind", str(path), str(path)]
            for private in (Path(file).resolve() for file in private_files):
                if private.is_relative_to(path.resolve()):
                    covers += ["--ro-bind", os.devnull, str(path / private.relative_to(path.resolve()))]
    return arguments + covers
