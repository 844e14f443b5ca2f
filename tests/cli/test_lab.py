import json
import subprocess
import sys

import labkit
from labkit.cli.lab import copy_notebooks
from labkit.folders import NOTEBOOKS


def test_lessons_are_copied_but_never_over_a_users_edits(tmp_path):
    (tmp_path / "00-start-here.ipynb").write_text("mine")
    copy_notebooks(tmp_path)
    assert {p.name for p in tmp_path.iterdir()} == {p.name for p in NOTEBOOKS.glob("*.ipynb")}
    assert (tmp_path / "00-start-here.ipynb").read_text() == "mine"


def test_devices_are_listed_with_what_they_cannot_measure(cli, cpu):
    listed = json.loads(cli("devices", "--json").out)
    assert (cpu.info.name, "opencl") in [(each["name"], each["backend"]) for each in listed]
    assert "a CPU has no streaming multiprocessors" in cli("devices").out


def test_importing_labkit_loads_nothing_heavy():
    script = "import sys, labkit; print({'numpy', 'pyopencl', 'numba', 'mpi4py'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_every_public_name_is_there_and_documented():
    assert all(getattr(labkit, name).__doc__ for name in labkit.__all__)
