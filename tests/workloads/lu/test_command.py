import gzip
import json

import numpy as np
import pytest
import scipy.linalg

from labkit.workloads.lu.matrix_files import entries, read_matrix

MARKET = """%%MatrixMarket matrix coordinate real general
% A comment
3 3 4
1 3 1.5
2 2 -2e1
3 1 3
3 3 0.25
"""
DENSE = [[0, 0, 1.5], [0, -20, 0], [3, 0, 0.25]]


def test_the_json_has_scipys_pivots(cli, tmp_path):
    a = np.random.default_rng(0).normal(size=(50, 50))
    np.save(tmp_path / "a.npy", a)
    options = ("--tile", 12, "--batch", 2, "--variant", "PPivPerColumn", "--json")
    document = json.loads(cli("lu", tmp_path / "a.npy", *options).out)
    assert document["pivots"] == scipy.linalg.lu_factor(a)[1].tolist()
    assert (document["info"], document["batch"], document["device"]) == (0, 2, "cpu")
    assert 0 < document["residual"] < 1


@pytest.mark.parametrize(
    ("name", "info"), [("west0479", 0), ("young1c", 0), ("full_symmetric", 0), ("Ragusa16", 1)]
)
def test_matrices_from_the_field(cli, shared, name, info):
    result = cli("lu", shared / "lu" / f"{name}.mtx", "--json")
    document = json.loads(result.out)
    assert (result.status, document["info"]) == (info, info)
    assert "singular" in result.err if info else document["residual"] < 16


def test_growth_without_pivoting_fails_the_check(cli, tmp_path):
    np.save(tmp_path / "a.npy", [[1e-18, 1], [1, 1]])
    result = cli("lu", tmp_path / "a.npy", "--variant", "nopiv", "--device", "cpu")
    assert result.status == 1
    assert "on the CPU" in result.out
    assert "Use ppivblocked" in result.err


@pytest.mark.parametrize(
    "text",
    [
        MARKET,
        "\ufeff" + MARKET.replace("\n", "\r\n"),
        MARKET.replace("\n", "\r").replace(" ", "\xa0"),
        MARKET.upper().replace(" ", "\t"),
        "A title\n" + MARKET.replace("\n", "\n\n"),
        MARKET.replace("-2e1", "-0.2D+02").replace("1.5", "+1.5"),
        "%%MatrixMarket matrix array real general\n3 3\n0\n0\n3\n0\n-20\n0\n1.5\n0\n.25",
    ],
)
def test_ways_of_saving_a_matrix_read_the_same(tmp_path, text):
    (tmp_path / "a.mtx").write_bytes(text.encode())
    (tmp_path / "a.MTX.GZ").write_bytes(gzip.compress(text.encode()))
    for name in "a.mtx", "a.MTX.GZ":
        assert entries(read_matrix(tmp_path / name)).tolist() == DENSE


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MARKET.replace("1.5", "nan"), "NaN at row 1, column 3"),
        (MARKET.replace("3 3 4", "3 4 4"), "not square"),
        (MARKET.replace("1.5", "1,5"), "line 4"),
        (MARKET.replace("1.5", "1.5 7"), "line 4"),
        (MARKET.replace("real", "integer"), "line 4"),
        (MARKET.replace("3 3 4", "3 3 5"), "not a sound Matrix Market file"),
        (MARKET.replace("3 1 3", "9 1 3"), "not a sound Matrix Market file"),
        (MARKET.replace("3 3 4", "9000000 9000000 4"), "of memory"),
        ("1,2\n3,4\n", "does not begin with %%MatrixMarket"),
    ],
)
def test_a_bad_file_gets_one_message(cli, tmp_path, text, message):
    (tmp_path / "a.mtx").write_text(text)
    result = cli("lu", tmp_path / "a.mtx")
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_a_pickle_is_never_loaded(cli, tmp_path):
    np.save(tmp_path / "a.npy", np.array([[{}]]), allow_pickle=True)
    result = cli("lu", tmp_path / "a.npy")
    assert result.status == 2
    assert "not a sound .npy file" in result.err
