import gzip
import json
import tracemalloc

import numpy as np
import pytest
import scipy.io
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
@pytest.mark.slow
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


@pytest.mark.parametrize("filler", [b"\n", b" ", b"1 1 1\n"])
def test_a_file_that_unpacks_to_far_too_much_is_refused_in_little_memory(cli, tmp_path, filler):
    packed = gzip.compress(filler * (2**22 // len(filler)))
    (tmp_path / "a.mtx.gz").write_bytes(gzip.compress(MARKET.encode()) + 250 * packed)
    cli("lu", "--help")  # so that importing is not counted
    tracemalloc.start()
    result = cli("lu", tmp_path / "a.mtx.gz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.status, "it holds" in result.err) == (2, True)
    assert peak < 10**8


@pytest.fixture
def solved(cli, tmp_path):
    """Solves MARKET for the right-hand sides in this text."""

    def solve(text, *options, name="b.txt", out="x.npy"):
        (tmp_path / "a.mtx").write_text(MARKET)
        (tmp_path / name).write_bytes(text.encode())
        files = "--rhs", tmp_path / name, "--out", tmp_path / out
        return cli("lu", tmp_path / "a.mtx", *files, *options)

    return solve


@pytest.mark.parametrize(
    ("name", "text", "options", "b"),
    [
        ("b.txt", "1.5\n-2\n3e0\n", [], [1.5, -2, 3]),
        ("b.txt", "1.5 -2 3", [], [1.5, -2, 3]),
        ("b.csv", '\ufeffLoads\r\nb\r\n"1.5"\r\n\r\n-2 # wind\r\n3\r\n', [], [1.5, -2, 3]),
        ("b.csv", "1,5\n-2,0\n3,0\n", ["--decimal", ","], [1.5, -2, 3]),
        ("b.csv", ",b\n0,1.5\n1,-2\n2,3\n", [], [[1.5], [-2], [3]]),
        ("b.csv", "p;q;\n1,5;0;\n-2;1;\n3;0;\n", [], [[1.5, 0], [-2, 1], [3, 0]]),
        (
            "b.mtx",
            "%%MatrixMarket matrix coordinate complex general\n3 1 1\n2 1 0 1",
            [],
            [[0], [1j], [0]],
        ),
    ],
)
def test_right_hand_sides_come_from_a_file(solved, tmp_path, name, text, options, b):
    assert solved(text, *options, name=name).status == 0
    np.testing.assert_allclose(np.load(tmp_path / "x.npy"), np.linalg.solve(DENSE, b), strict=True)


@pytest.mark.parametrize(
    ("out", "read"),
    [
        ("x.NPY", np.load),
        ("x.mtx", scipy.io.mmread),
        ("x.txt", np.loadtxt),
        ("x.csv", lambda path: np.loadtxt(path, delimiter=",")),
    ],
)
def test_the_solution_is_saved_with_every_digit_beside_what_it_replaces(
    solved, tmp_path, out, read
):
    (tmp_path / out).write_text("notes")
    assert "is kept as x.old1" in solved("1 0\n0 1\n1 1\n", out=out).err
    np.testing.assert_allclose(
        read(tmp_path / out), [[5 / 18, 1 / 3], [0, -0.05], [2 / 3, 0]], rtol=4e-16
    )
    assert next(tmp_path.glob("x.old1.*")).read_text() == "notes"


@pytest.mark.parametrize(
    ("text", "out", "message"),
    [
        ("1\n2\n", "x.npy", "need 3 rows"),
        ("", "x.npy", "need 3 rows"),
        ("1\n?\n2\n3\n", "x.npy", "line 2 has '?'"),
        ("1\nnan\n3\n", "x.npy", "NaN at row 2"),
        ("1\n2\n3\n", "x.png", "end its name with"),
        ("1\n2\n3\n", "absent/x.npy", "cannot write"),
        ("1\n2\n3\n", "b.txt", "overwrite the input"),
    ],
)
def test_bad_right_hand_sides_and_outputs_get_one_message(solved, text, out, message):
    result = solved(text, out=out)
    assert (result.status, result.out) == (2, "")
    assert message in result.err
