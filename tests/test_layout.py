"""Imports go one way. Cython's `cimport` counts too, which no linter of imports reads."""

import re

import pytest
from scenarios import ROOT

CORE = {"model", "policies", "logbook"}
WORLDS = CORE | {"sim", "real", "traces"}
MAY_IMPORT = {
    "model": set(),
    "policies": {"model"},
    "logbook": {"model"},
    "sim": CORE,
    "real": CORE,
    "traces": {"model"},
    "explore": WORLDS,
    "validation": WORLDS | {"explore"},
}
IMPORT = re.compile(r"^\s*(?:from|c?import) (?:cython\.cimports\.)?(?:tailtwin\b\.?|\.\.)(\w*)", re.M)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_those_below_it(folder):
    imports = {
        (file.name, name or "api")
        for file in (ROOT / folder).rglob("*.p[xy]*")
        if file.suffix != ".pyc"
        for name in IMPORT.findall(file.read_text())
    }
    assert imports
    assert {(file, name) for file, name in imports if name not in {folder, *MAY_IMPORT[folder]}} == set()
