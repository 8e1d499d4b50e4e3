"""Builds the conformance suite's function in each language."""

import atexit
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from outside import need

from tailtwin.real.programs import LIBRARIES

SOURCES = Path(__file__).with_name("languages")
LANGUAGES = ["python", "c", "go", "node"]


@cache
def _folder():
    folder = tempfile.mkdtemp(prefix="tailtwin-tests-")
    atexit.register(shutil.rmtree, folder)
    return Path(folder)


@cache
def handler_in(language):
    if language == "c":
        need("g++")
        command = ["g++", "-std=c++17", "-O1", "-shared", "-fPIC", "-pthread", "-I", LIBRARIES / "c"]
        subprocess.run([*command, SOURCES / "obey.cpp", "-o", _folder() / "libobey.so"], check=True)
        return str(_folder() / "libobey.so")
    if language == "go":
        need("go")
        subprocess.run(
            ["go", "build", "-buildvcs=false", "-o", _folder() / "obey"], cwd=SOURCES / "go", check=True
        )
        return str(_folder() / "obey")
    if language == "node":
        need("node")
        return f"{SOURCES}/obey.mjs:obey"
    return f"{SOURCES}/obey.py:obey"


def polyglot(*languages, runtime=None, **functions):
    functions = {language: {"handler": handler_in(language)} for language in languages} | functions
    return {"functions": functions, "load": {"mix": {languages[0]: 1}}, "runtime": runtime or {}}
