"""An sdist holds all that a build needs, and the wheel that is built from it all that a run needs."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from scenarios import ROOT

FOLDERS = [marker.parent.name for marker in ROOT.glob("*/__init__.py")]
BESIDE = ["benchmarks", "docs", "examples", "tests"]
AT_THE_TOP = ["CHANGELOG.md", "MANIFEST.in", "Makefile", "README.md", "pyproject.toml", "setup.py"]
BUILT = shutil.ignore_patterns(".*", "__pycache__", "*.so", "_built.json")
# With no extensions, only the packaging can have put a source in the archive.
BUILD_WITHOUT_COMPILING = """
import sys, Cython.Build, setuptools.build_meta
Cython.Build.cythonize = lambda *arguments, **options: []
getattr(setuptools.build_meta, sys.argv[1])("dist")
"""


def build(kind, folder):
    command = [sys.executable, "-c", BUILD_WITHOUT_COMPILING, f"build_{kind}"]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    (archive,) = (folder / "dist").iterdir()
    return archive


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A copy of the sources with some remains of a build, and the sources' names."""
    copy = tmp_path_factory.mktemp("checkout")
    for name in FOLDERS + BESIDE:
        shutil.copytree(ROOT / name, copy / name, ignore=BUILT)
    for name in AT_THE_TOP:
        shutil.copy(ROOT / name, copy)
    sources = files_in(copy)
    for remains in ("api/_built.json", "sim/old.so", "examples/languages/libold.so"):
        (copy / remains).touch()
    return copy, sources


@pytest.fixture(scope="module")
def unpacked_sdist(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    subprocess.run(["tar", "-xf", build("sdist", checkout[0])], cwd=folder, check=True)
    (top,) = folder.iterdir()
    return top, files_in(top)


def test_an_sdist_has_every_source_and_nothing_built(checkout, unpacked_sdist):
    held = {path for path in unpacked_sdist[1] if path.parts[0] != "tailtwin.egg-info"}
    assert held == checkout[1] | {Path("PKG-INFO"), Path("setup.cfg")}


def test_a_wheel_has_every_file_of_the_packages_under_one_name(checkout, unpacked_sdist):
    with zipfile.ZipFile(build("wheel", unpacked_sdist[0])) as wheel:
        held = {Path(name) for name in wheel.namelist() if ".dist-info/" not in name}
    needed = {
        Path("tailtwin", *path.parts[path.parts[0] == "api" :])
        for path in checkout[1]
        if path.parts[0] in FOLDERS
    }
    assert {path for path in held ^ needed if path.suffix != ".pyx"} == set()
