"""Turns a forked worker into a program, in Go, Node.js or any language, that speaks the pipe protocol."""

import fcntl
import os
import shlex
import shutil
import signal
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from tailtwin.model.deployment import Deployment
from tailtwin.model.errors import InputError
from tailtwin.model.languages import command_of, language_of, split_handler
from tailtwin.real.channels import End

PROTOCOL = 1
LIBRARIES = Path(__file__).with_name("libraries")
FIRST_FD = 3


def check_languages(deployment: Deployment) -> None:
    """The functions of a service share its processes. Those of C and of Python can walk steps as well."""
    kinds: dict[str, dict[str, Any]] = {}
    for name, function in deployment.scenario.functions.items():
        language = language_of(function.handler) if function.handler is not None else "steps"
        kind = shlex.join(command_of(function.handler)) if language == "program" else language
        kinds.setdefault(deployment.service_of[name], {})[kind] = name
    for service, first_with in kinds.items():
        if len(first_with) > 1 and first_with.keys() not in ({"steps", "Python"}, {"steps", "C"}):
            listed = ", ".join(f"{name} is {kind}" for kind, name in first_with.items())
            raise InputError(f"the functions of the service {service!r} cannot share a process: {listed}")
    for group in deployment.groups:
        is_python = all(kinds[service].keys() <= {"steps", "Python"} for service in group.pools)
        if group.runtime.has_executors and not (is_python and group.runtime.isolation == "process"):
            raise InputError("executors host every function in one process: only Python, and with no sandbox")
        if deployment.scenario.logbook is not None and not (
            is_python and group.runtime.isolation == "process"
        ):
            raise InputError("logbook: the shared log is for Python handlers and steps, with no sandbox")


def command_for(handler: Any) -> list[str]:
    """With the program's whole path."""
    if language_of(handler) == "Node.js":
        if not os.path.isfile(file := split_handler(handler)[0]):  # noqa: PTH113 (never raises)
            raise InputError(f"{file}: there is no such file")
        if not (node := shutil.which("node")):
            raise InputError("it needs Node.js, and there is no `node` on the PATH")
        return [node, str(LIBRARIES / "node/worker.cjs")]
    name, *arguments = command_of(handler)
    if not (program := shutil.which(name)):
        raise InputError(
            f"{name!r} is not a program that can be run; other handlers are written as "
            '"file.py:name", "module:name", "file.js:name" or "library.so"'
        )
    return [program, *arguments]


def become(command: list[str], functions: list[str], hosted: dict[str, Any], end: End) -> NoReturn:
    manifest = os.memfd_create("tailtwin")
    named = {name: handler if isinstance(handler, str) else "" for name, handler in hosted.items()}
    os.pwrite(
        manifest, msgspec.json.encode({"protocol": PROTOCOL, "functions": functions, "hosted": named}), 0
    )
    fds = [*end.fds, manifest]
    # Out of the way first: one may have the number that another is to get.
    for index, fd in enumerate([fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, FIRST_FD + len(fds)) for fd in fds]):
        os.dup2(fd, FIRST_FD + index)
    os.closerange(FIRST_FD + len(fds), 2**31 - 1)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(command[0], command)
