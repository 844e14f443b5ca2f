"""A program written against a release keeps working: its names, arguments, flags and examples."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import labkit.parallel
from tests.release.surface import describe, flags

# Defaults that gave a wrong result, each with the one that took its place. In double-single, a
# close encounter of few bodies ends wrongly; None is still double-single for more than 16.
CORRECTED = {"labkit.workloads.nbody.Hermite": {"precision='double-single'": "precision=None"}}


def pinned(kind):
    files = sorted(Path(__file__).parent.glob(f"*/{kind}.json"))
    return [
        pytest.param(name, entry, id=f"{file.parent.name}-{name}")
        for file in files
        for name, entry in json.loads(file.read_text()).items()
    ]


def refusals(old, new):
    """Why a call that fitted the old arguments might not fit the new, or mean something else."""

    def split(arguments):
        star = next((i for i, each in enumerate(arguments) if each[0] == "*"), len(arguments))
        named = dict(each.partition("=")[::2] for each in arguments if each != "*")
        return [each.partition("=")[0] for each in arguments[:star]], named

    (old_order, before), (new_order, now) = split(old), split(new)
    found = [f"{name} is gone" for name in before if name not in now]
    found += [f"{n} has another default" for n, d in before.items() if d and now.get(n, d) != d]
    found += [f"{n} is now needed" for n, d in now.items() if not (d or n in before or n[0] == "*")]
    return found + (["the order changed"] if new_order[: len(old_order)] != old_order else [])


@pytest.mark.parametrize(
    ("new", "refused"),
    [
        (["a", "b=1", "extra=0", "*", "c=2", "d=3"], False),
        (["b=1", "a", "*", "c=2"], True),
        (["a", "b=2", "*", "c=2"], True),
        (["a", "b", "*", "c=2"], True),
        (["a", "*", "b=1", "c=2"], True),
        (["a", "b=1"], True),
        (["a", "b=1", "*", "c=2", "d"], True),
    ],
)
def test_a_change_of_arguments_is_judged_rightly(new, refused):
    assert bool(refusals(["a", "b=1", "*", "c=2"], new)) == refused


@pytest.mark.parametrize(("name", "old"), pinned("names"))
def test_a_released_name_takes_the_same_calls(name, old):
    new = describe(name)
    if "arguments" in old:
        expected = [CORRECTED.get(name, {}).get(each, each) for each in old["arguments"]]
        assert refusals(expected, new["arguments"]) == []
    for member, arguments in old.get("members", {}).items():
        assert member in new["members"]
        assert arguments is None or refusals(arguments, new["members"][member]) == [], member


@pytest.mark.parametrize(("command", "old"), pinned("commands"))
def test_a_released_command_keeps_its_flags(cli, command, old):
    assert set(old) <= set(flags(cli(*command.split(), "--help").out))


@pytest.mark.slow
@pytest.mark.parametrize(("page", "code"), pinned("examples"))
def test_a_released_manuals_examples_run_unedited(page, code, tmp_path):
    (tmp_path / "example.py").write_text(code)
    run = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()


def test_an_old_path_is_the_module_itself_and_a_star_brings_old_names():
    from labkit.ui import tsunami
    from labkit.workloads.tsunami import figures

    assert tsunami is figures
    assert {"Team", "DeviceGroup"} <= set(labkit.parallel.__all__)


@pytest.mark.slow
def test_a_module_that_was_run_by_its_old_path_still_runs():
    command = [sys.executable, "-m", "labkit.bench.launch_model"]
    assert "sincos, fitted sizes" in subprocess.check_output(command, text=True)
