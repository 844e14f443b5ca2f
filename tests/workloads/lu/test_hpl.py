import json
import re
import signal
from dataclasses import replace
from operator import itemgetter

import numpy as np
import pytest

from labkit.workloads.lu.hpl import run
from labkit.workloads.lu.hpl.input_file import read_hpl_input
from labkit.workloads.lu.hpl.matrix import fill_hpl, hpl_matrix, hpl_right_hand_side


def test_the_matrix_is_hpls_sequence_column_by_column():
    state, entries = 100, []
    for _ in range(9 * 10):
        state = (6364136223846793005 * state + 1) % 2**64
        entries.append(0.5 - state / 2**64)
    expected = np.reshape(entries, (9, 10), order="F")
    assert expected[0, 0] == pytest.approx(-5.15994419e-05)
    np.testing.assert_array_equal(np.c_[hpl_matrix(9), hpl_right_hand_side(9)], expected)
    rows, columns = np.array([1, 8]), np.array([0, 3, 4])
    part = fill_hpl(np.empty((2, 3)), 9, rows, columns)
    np.testing.assert_array_equal(part, expected[np.ix_(rows, columns)])


def test_real_files_are_read(shared):
    netlib, rochpl, ampere = (
        read_hpl_input(shared / "lu" / f"{name}.dat") for name in ("netlib", "rochpl", "ampere")
    )
    assert (netlib.ns, netlib.grids) == ([29, 30, 34, 35], [(2, 2), (1, 4), (4, 1)])
    assert (rochpl.ns, rochpl.nbs, rochpl.by_rows) == ([45312], [384], False)
    assert (ampere.ns, ampere.grids, ampere.threshold) == ([70717], [(8, 12)], 16)


def test_the_files_that_the_tests_write_ask_for_what_netlibs_does(shared, hpl_dat):
    ours, netlib = read_hpl_input(hpl_dat()), read_hpl_input(shared / "lu" / "netlib.dat")
    assert replace(ours, output_name="HPL.out") == netlib


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "My cluster\n\n" + text,
        lambda text: text.replace("\n", "\n\n").replace("  ", "\t"),
    ],
)
def test_other_ways_of_saving_read_the_same(hpl_dat, change):
    path = hpl_dat()
    clean = read_hpl_input(path)
    path.write_bytes(change(path.read_text()).encode())
    assert read_hpl_input(path) == clean


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: "\n".join(text.splitlines()[:9]), "too short: it ends after 9 lines"),
        (lambda text: "", "too short"),
        (lambda text: text.replace("34 35", "34"), "line 6: the count above asks for 4 Ns"),
        (lambda text: text.replace("29 30", "29,000 30"), "line 6: .*not '29,000'"),
        (lambda text: text.replace("1 2 3 4", "0 2 3 4"), "line 8: NBs must be at least 1"),
        (lambda text: text.replace("16.0", "high"), "line 13: expected a number"),
    ],
)
def test_a_short_or_garbled_file_is_refused_with_its_line(cli, hpl_dat, change, message):
    path = hpl_dat()
    path.write_text(change(path.read_text()))
    result = cli("hpl", path)
    assert (result.status, result.out) == (2, "")
    assert re.search(message, result.err)


ALONE = {"nbs": "16", "ps": "1", "qs": "1", "PFACTs": "2", "NBMINs": "4", "RFACTs": "1"}


def test_scripts_can_parse_the_output(cli, hpl_dat):
    result = cli("hpl", hpl_dat(ns="0 150", **ALONE), "--device", "cpu")
    lines = result.out.splitlines()
    heading = "T/V N NB P Q Time Gflops"
    row = lines[max(i for i, line in enumerate(lines) if line.split() == heading.split()) + 2]
    assert re.fullmatch(r"WR00C2R4 +150 +16 +1 +1 +\d+\.\d\d +\d\.\d{4}e[+-]\d\d", row)
    assert sum(line.endswith("PASSED") for line in lines) == 2
    for words in "2 tests completed and passed", "not acted on: PFACT", "Running on the CPU":
        assert words in result.out


def test_what_cannot_run_is_skipped_with_the_reason(cli, hpl_dat):
    path = hpl_dat(ns="20 5000000", **ALONE | {"ps": "1 8", "qs": "1 12"})
    result = cli("hpl", path, "--json", "--device", "cpu")
    document = json.loads(result.out)
    memory, ranks, _ = (case["reason"] for case in document["skipped"])
    assert "GiB of memory" in memory
    assert "needs 96 ranks" in ranks
    assert (result.status, len(document["results"])) == (0, 1)


def test_the_threshold_decides_what_passes(cli, hpl_dat):
    failed = cli("hpl", hpl_dat(ns="50", threshold=1e-9, **ALONE))
    assert (failed.status, failed.out.count("FAILED")) == (1, 1)
    unchecked = cli("hpl", hpl_dat(ns="50", threshold=-1, **ALONE))
    assert "1 tests completed without checking" in unchecked.out
    assert "PASSED" not in unchecked.out


def test_output_goes_to_the_file_that_is_named(cli, hpl_dat, tmp_path):
    result = cli("hpl", hpl_dat(ns="50", device=1, **ALONE))
    assert "PASSED" in result.out
    assert (tmp_path / "HPL.out").read_text() == result.out


def test_a_stopped_run_keeps_its_tests_and_the_next_does_the_rest(
    cli, hpl_dat, tmp_path, monkeypatch
):
    path, measure = hpl_dat(ns="10 20 30", device=1, **ALONE | {"NBMINs": "2 4"}), run._measure
    whole = json.loads(cli("hpl", path, "--json").out)["results"]

    def signalled_at_20(problem, *rest):
        if problem.n == 20:
            assert (tmp_path / "HPL.out").read_text().count("PASSED") == 2
            signal.raise_signal(signal.SIGTERM)
        return measure(problem, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(run, "_measure", signalled_at_20)
        stopped = cli("hpl", path, "--json")
    assert (stopped.status, stopped.err.split()[-1]) == (143, "--skip=3")
    parts = [
        json.loads(r.out)["results"] for r in (stopped, cli("hpl", path, "--skip=3", "--json"))
    ]
    same = itemgetter("code", "n", "residual")
    assert [*map(same, parts[0] + parts[1])] == [*map(same, whole)]
    passes = {file.name: file.read_text().count("PASSED") for file in tmp_path.glob("*.out")}
    assert passes == {"HPL.old1.out": 6, "HPL.old2.out": 3, "HPL.out": 3}


def test_an_output_that_cannot_be_written_is_refused_before_any_test(cli, hpl_dat, tmp_path):
    (tmp_path / "HPL.out").mkdir()
    result = cli("hpl", hpl_dat(device=1, **ALONE))
    assert (result.status, result.out) == (2, "")
    assert "it is a folder" in result.err
