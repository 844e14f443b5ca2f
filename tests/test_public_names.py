"""The public API is one that a user can see, and all that the manual and the lessons need."""

import inspect
import json
import pkgutil
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import labkit
from docs import reference

ROOT = Path(__file__).parents[1]
PUBLIC = reference.public_names()
TEXTS = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("notebooks/*nb"))]


def test_the_reference_page_is_up_to_date():
    assert reference.PAGE.read_text() == reference.page(), "run `make docs`"


def test_every_public_function_and_class_is_described():
    named = {f"{m}.{n}": pkgutil.resolve_name(f"{m}.{n}") for m in PUBLIC for n in PUBLIC[m]}
    wanting = [n for n, v in named.items() if inspect.isfunction(v) or inspect.isclass(v)]
    assert [name for name in wanting if not reference.own_docstring(named[name])] == []


def classes_in(annotation):
    if inspect.isclass(annotation) and annotation.__module__.startswith("labkit"):
        yield annotation
    for inner in typing.get_args(annotation):
        yield from classes_in(inner)


def test_what_the_functions_take_and_return_can_be_imported_from_labkit():
    public = [getattr(labkit, name) for name in labkit.__all__]
    hints = [
        h for f in filter(inspect.isfunction, public) for h in typing.get_type_hints(f).values()
    ]
    used = {kind for hint in hints for kind in classes_in(hint)}
    assert labkit.Results in used
    assert used <= set(public)


@pytest.mark.parametrize("path", TEXTS, ids=lambda path: path.name)
def test_the_manual_and_the_lessons_use_only_public_names(path):
    text = path.read_text()
    if path.suffix == ".ipynb":
        text = "\n".join("".join(cell["source"]) for cell in json.loads(text)["cells"])
    for module, names in re.findall(r"from (labkit\S*) import ([\w, ]+)", text):
        for name in (each.split()[0] for each in names.split(",")):
            assert name in PUBLIC.get(module, ()) or f"{module}.{name}" in PUBLIC, (module, name)


def loaded_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return set(run.stdout.split())


def test_importing_labkit_and_asking_for_help_load_nothing_heavy():
    code = "from labkit.cli import main\ntry: main(['--help'])\nexcept SystemExit: pass"
    assert not {"numpy", "pandas", "plotly"} & loaded_by(code)


@pytest.mark.slow
def test_importing_a_solver_imports_no_plotting():
    solvers = [module for module in PUBLIC if re.fullmatch(r"labkit\.workloads\.\w+", module)]
    solvers.remove("labkit.workloads.overview")
    loaded = loaded_by(f"import {', '.join(solvers)}")
    assert "labkit.workloads.tsunami.solver" in loaded
    assert not {"plotly", "ipywidgets", "matplotlib"} & loaded
