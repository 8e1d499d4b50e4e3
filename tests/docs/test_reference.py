"""The manual names all that the code has, and its links lead somewhere."""

import json
import re

import pytest
from manual import PAGES, tokens_of
from msgspec import inspect
from scenarios import ROOT

from tailtwin.cli import main
from tailtwin.model.platform import Platform
from tailtwin.model.result import Result
from tailtwin.model.runtime import PRESETS, Runtime
from tailtwin.model.scenario import Scenario
from tailtwin.policies import BUILT_IN
from tailtwin.policies.choosing import parameters_of
from tailtwin.policies.static_threading import STATIC


def words_in(*pages):
    """Those that are set as code."""
    tokens = [token for page in pages for token in tokens_of(ROOT / f"docs/{page}.md")]
    tokens += [child for token in tokens for child in token.children or []]
    code = " ".join(token.content for token in tokens if token.type in ("fence", "code_inline"))
    return set(re.findall(r"[\w-]+", code))


def keys_of(table):
    """Its keys, those of the tables inside it, and the words that they may be set to."""
    words, seen, waiting = set(), set(), [inspect.type_info(table)]
    while waiting:
        if id(kind := waiting.pop()) not in seen:
            seen.add(id(kind))
            fields = getattr(kind, "fields", ())
            words |= {field.name for field in fields} | set(getattr(kind, "values", ()))
            waiting += [*fields, *getattr(kind, "types", ())]
            waiting += [
                getattr(kind, part) for part in ("type", "item_type", "value_type") if hasattr(kind, part)
            ]
    return words


@pytest.mark.parametrize(
    ("names", "pages"),
    [
        (
            keys_of(Scenario),
            ["scenarios", "policies", "logbook", "libraries", "languages", "cluster", "validation"],
        ),
        (keys_of(Runtime) | set(PRESETS), ["scenarios"]),
        (keys_of(Platform), ["model"]),
        (set(Result.__struct_fields__), ["commands"]),
        (
            {name for kind in BUILT_IN.values() for name in kind} - set(STATIC),
            ["policies", "executors", "threading", "logbook"],
        ),
        (set(main.commands), ["commands"]),
    ],
    ids=["scenario", "runtime", "platform", "result", "policies", "commands"],
)
def test_the_reference_leaves_nothing_out(names, pages):
    assert names - words_in(*pages) == set()


def test_the_tables_of_keys_name_none_that_the_code_lacks():
    known = keys_of(Scenario) | keys_of(Runtime) | keys_of(Platform)
    for page in ("scenarios", "model"):
        for rows in re.findall(r"^\| Key.*\n((?:\|.*\n)+)", (ROOT / f"docs/{page}.md").read_text(), re.M):
            first_cells = " ".join(row.split("|")[1] for row in rows.splitlines())
            assert set(re.findall(r"`(\w+)`", first_cells)) <= known


@pytest.mark.parametrize(
    ("page", "kinds"),
    [
        ("policies", ["concurrency", "ordering"]),
        ("executors", ["placement", "scaler"]),
        ("threading", ["threading"]),
        ("logbook", ["cut"]),
    ],
)
def test_the_policies_parameters_are_given_with_their_defaults(page, kinds):
    """A default of None stands for one that is worked out later."""
    shown = dict(re.findall(r"`([a-z-]+)\(([^`]*)\)`", (ROOT / f"docs/{page}.md").read_text()))
    policies = {name: BUILT_IN[kind][name] for kind in kinds for name in shown.keys() & BUILT_IN[kind]}
    assert policies
    for name, policy in policies.items():
        for key, value in re.findall(r"(\w+)=([^,]+)", shown[name]):
            assert parameters_of(policy)[key].default in (None, json.loads(value)), (name, key)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
