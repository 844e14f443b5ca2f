from pathlib import Path

import pytest

import labkit
from labkit.errors import LabError
from labkit.files.paths import user_path
from labkit.workloads.tsunami import read_faults, read_grid


def test_a_tilde_is_a_home_only_where_it_names_one(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/somewhere")
    monkeypatch.chdir(tmp_path)
    assert user_path("~/log.csv") == Path("/somewhere/log.csv")
    Path("~log.csv").write_text("bx,time\n1,2.5\n2,1.5\n")
    assert labkit.tune("~log.csv").best == {"bx": 2}
    labkit.export("~log.csv", "~copy.csv")
    assert len(labkit.load("~copy.csv")) == 2


@pytest.mark.parametrize("call", [labkit.load, labkit.tune, labkit.panel, read_faults, read_grid])
def test_a_name_that_is_too_long_is_said_to_be(call):
    with pytest.raises(LabError, match="too long for a file: it has 304 characters"):
        call("x" * 300 + ".csv")
