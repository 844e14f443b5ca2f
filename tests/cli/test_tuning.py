"""tune, explain, compare, export and report, on a log as someone might keep it."""

import json
import os
import subprocess
import sys

import pytest

SHAPES = [(bx, by) for bx in (4, 8, 16, 32, 64) for by in (1, 2, 4, 8, 16)]


def write_log(path, slowed=None):
    def row(kernel, bx, by):
        time = 1 + abs((bx * by).bit_length() - 8) + kernel / 100 + bx / 1e4
        return f"{kernel},{bx},{by},{time * (2 if (bx, by) == slowed else 1)},{bx * by / 20}%"

    rows = [row(kernel, *shape) for kernel in (0, 1) for shape in SHAPES]
    path.write_text("\n".join(["Kernel,bx,by,time (ms),smefficiency", *rows, "2,1,1,failed,"]))
    return path


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "log.csv")


def test_tune_replays_the_selected_rows(cli, log):
    found = json.loads(cli("tune", log, "kernel=1", "--budget", 99, "--json").out)
    assert found["best"] == {"Kernel": 1, "bx": 8, "by": 16}
    assert (found["value"], found["evaluations"]) == (pytest.approx(1.0108), 25)


def test_tune_maximises_what_should_be_high(cli, log):
    found = json.loads(cli("tune", log, "--objective", "smefficiency", "--json").out)
    assert (found["value"], found["unit"], found["evaluations"]) == (51.2, "%", 51)


def test_tune_has_a_winner_for_each_size_that_it_is_told_of(cli, log):
    found = json.loads(cli("tune", log, "--sizes", "kernel", "--no-vet", "--json").out)
    assert found["winners"] == [{"Kernel": kernel, "bx": 8, "by": 16} for kernel in (0, 1)]
    assert (found["best"], found["vetting"]) == (found["winners"][-1], None)
    assert found["notes"][0] == "Nothing succeeded at Kernel=2."


def test_winners_are_shown_looked_up_and_exported(cli, log, tmp_path):
    slowed, out = write_log(tmp_path / "slowed.csv", (8, 16)), tmp_path / "tuned.h"
    arguments = log, slowed, "kernel=0,1", "--sizes", "kernel", "--lookup", "Kernel=3"
    found = json.loads(cli("winners", *arguments, "--out", out, "--json").out)
    assert found["nearest"] == {"log": {"bx": 8, "by": 16}, "slowed": {"bx": 16, "by": 8}}
    assert found["compromise"] == {"bx": 16, "by": 8}
    assert "tuned_lookup" in out.read_text()
    assert "Nearest to Kernel=3 on slowed: bx=16 by=8" in cli("winners", *arguments).out


def test_tune_exits_with_one_where_nothing_succeeds(cli, log):
    ended = cli("tune", log, "kernel=2", "--budget", 1, "--json")
    assert (ended.status, json.loads(ended.out)["best"]) == (1, None)


def test_explain_lists_factors_largest_first(cli, log):
    factors = json.loads(cli("explain", log, "--json").out)["factors"]
    shares = [factor["share"] for factor in factors]
    assert factors[0]["name"] == "threads_per_block"
    assert 0.99 < shares[0] <= 1
    assert shares == sorted(shares, reverse=True)
    assert "not the fastest launch" in cli("explain", log).out


def test_compare_finds_what_got_slower(cli, log, tmp_path):
    found = json.loads(cli("compare", log, write_log(tmp_path / "b.csv", (8, 2)), "--json").out)
    assert (found["worse"], found["better"], found["same"]) == (2, 0, 48)
    assert [change["change"] for change in found["changes"]] == [1, 1]


def test_export_writes_the_selected_rows(cli, log, tmp_path):
    assert cli("export", log, "bx=4,8", "--out", tmp_path / "t4.json").status == 0
    assert len(json.loads((tmp_path / "t4.json").read_text())["results"]) == 20


def test_a_report_replaces_a_report_and_nothing_else(cli, log, tmp_path):
    before = log.read_text()
    assert [cli("report", log, "--out", tmp_path / "r.html").status for _ in "ab"] == [0, 0]
    assert cli("report", log, "--out", log).status == 2
    assert log.read_text() == before


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["tune", "absent.csv"], "cannot read absent.csv"),
        (["tune", "sincoss"], "Did you mean 'sincos'"),
        (["tune", "LOG", "--budget", "0"], "at least 1"),
        (["tune", "LOG", "--vet", "-1"], "number of seconds"),
        (["tune", "LOG", "--sizes", "m"], "unknown parameter 'm'"),
        (["winners", "LOG", "--out", "x.txt"], "cannot tell the format"),
        (["winners", "LOG", "--lookup", "n=4"], "the sizes to give are []"),
        (["explain", "LOG", "bz=1"], "unknown parameter 'bz'"),
        (["explain", "LOG", "--metric", "power"], "unknown metric 'power'"),
        (["compare", "LOG", "LOG", "--tolerance", "-1"], "share from 0 up"),
        (["export", "LOG", "--out", "out.xlsx"], "cannot tell the format"),
        (["report", "LOG", "--out", "absent/r.html"], "cannot write"),
    ],
)
def test_bad_input_gets_one_message(cli, log, arguments, words, monkeypatch):
    monkeypatch.chdir(log.parent)
    ended = cli(*(log if each == "LOG" else each for each in arguments))
    assert (ended.status, ended.out, ended.err.count("\n")) == (2, "", 1)
    assert words in ended.err


@pytest.mark.slow
def test_text_that_the_terminal_cannot_show_is_escaped(tmp_path):
    (tmp_path / "log.csv").write_text("kind,time\nZoë,1\nb,2\n", encoding="utf-8")
    command = [sys.executable, "-m", "labkit", "tune", tmp_path / "log.csv", "--budget", "2"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert rb"kind=Zo\xeb" in printed
