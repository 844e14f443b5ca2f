"""The manual's toy workload, in a package of its own, gets all of the lab."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[1] / "docs" / "adding-a-workload.md").read_text()
FILES = dict(re.findall(r"^```\w+\n(?:#|//) (\S+)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE))
pytestmark = pytest.mark.slow


@pytest.fixture
def python(tmp_path):
    """Runs Python where the package lies as pip would leave it, beside a broken one."""
    ((group, entries),) = tomllib.loads(FILES["pyproject.toml"])["project"]["entry-points"].items()
    entries = "".join(f"{k} = {v}\n" for k, v in (entries | {"lost": "no_such_package"}).items())
    files = FILES | {
        "toy/__init__.py": "",
        "toy/command.py": 'def command(name: str):\n    "Greet."\n    print("hello", name)',
        "toy/data/README": "",
        "toy-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: toy\nVersion: 1\n",
        "toy-1.dist-info/entry_points.txt": f"[{group}]\n{entries}",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    def run(*arguments):
        path = os.pathsep.join([str(tmp_path), *sys.path])
        options = {"env": os.environ | {"PYTHONPATH": path}, "cwd": tmp_path, "text": True}
        done = subprocess.run([sys.executable, *arguments], capture_output=True, **options)
        assert done.returncode == 0, done.stderr
        assert "the workload lost is left out" in done.stderr
        return done.stdout

    return run


def test_it_is_swept_and_its_recording_opens_in_the_panel(python):
    swept = python("-m", "labkit", "sweep", "toy", "--out", "toy/data/toy-mine.jsonl", "--json")
    assert json.loads(swept)["statuses"] == {"ok": 4}
    show = "import labkit\nfor s in 'recorded', 'live': print(labkit.panel('toy', source=s).wait().results)"  # noqa: E501
    recorded, live = python("-c", show).splitlines()
    assert re.search("toy, recorded on .*: 4 ok", recorded)
    assert re.search("toy, measured on .*: 1 ok", live)


def test_it_has_a_benchmark_and_a_command(python):
    (row,) = json.loads(python("-m", "labkit", "bench", "toy", "--json"))
    assert (row["against"], row["ratio"]) == ("NumPy", row["ours"] / row["baseline"])
    assert re.search(r"toy +Greet", python("-m", "labkit", "--help"))
    assert python("-m", "labkit", "toy", "world") == "hello world\n"
