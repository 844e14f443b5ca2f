import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import labkit
from labkit.cli import main
from labkit.errors import LabError
from labkit.files import table as table_module
from labkit.files.table import Table
from labkit.workloads.particles import read_particles
from labkit.workloads.tsunami import read_faults, read_grid

FAULT = "lon;lat;reference;depth_km;strike;dip;rake;length_km;width_km;slip_m\n"
# A file in which A is the number under test and B is another, and how to get A back.
READERS = {
    "log": ("bx;time\n1;A\n2;B\n", lambda path, **o: labkit.load(path, **o).frame["time"][0]),
    "particles": ("A;B;0;0;0;0;0\n", lambda path, **o: read_particles(path, **o).mass[0]),
    "xyz": (
        "lon\tlat\tdepth\n0\t0\tA\n1\t0\tB\n0\t1\t5\n1\t1\t5\n",
        lambda path, **o: read_grid(path, **o)[0, 0],
    ),
    "esri": (
        "ncols 2\nnrows 2\nxllcenter 0\nyllcenter 0\ncellsize 1\n-5 -5\n-A -B\n",
        lambda path, **o: read_grid(path, **o)[0, 0],
    ),
    "faults": (
        FAULT + "0;0;top center;5;0;10;90;A;B;1\n",
        lambda path, **o: read_faults(path, **o)[0].length_km,
    ),
}


@pytest.fixture(params=READERS)
def read(request, tmp_path):
    def written_and_read(number, other, **options):
        text, reader = READERS[request.param]
        (tmp_path / "t").write_text(text.replace("A", number).replace("B", other))
        return reader(tmp_path / "t", **options)

    return written_and_read


@pytest.mark.parametrize(
    ("number", "other", "decimal", "value"),
    [
        ("1,024", "2.5", None, 1024),
        ("1,024", "2,5", None, 1.024),
        ("1.024", "2,5", None, 1024),
        ("1.024", "2", None, 1.024),
        ("1,024", "2", ".", 1024),
        ("1,024", "2", ",", 1.024),
        ("1.024", "2", ",", 1024),
        ("1.024,5", "2", None, 1024.5),
        ("1,024.5", "2", None, 1024.5),
    ],
)
def test_every_reader_takes_a_number_the_same_way(read, number, other, decimal, value):
    assert read(number, other, decimal=decimal) == value


def test_every_reader_asks_where_nothing_settles_a_comma(read):
    with pytest.raises(LabError, match=r"1,024, where .* \(--decimal\)"):
        read("1,024", "2")
    with pytest.raises(LabError, match="unknown decimal mark"):
        read("1", "2", decimal=";")


def test_another_encoding_does_no_harm_in_a_remark_and_is_no_number(tmp_path):
    (tmp_path / "t").write_bytes("# étoiles\n2 0 0 0 0 0 0\n".encode("latin-1"))
    assert read_particles(tmp_path / "t").mass.tolist() == [2]
    (tmp_path / "t").write_bytes("2 0 0 0 0 0 0\n2\xa0000 0 0 0 0 0 0\n".encode("latin-1"))
    with pytest.raises(LabError, match="line 2 has"):
        read_particles(tmp_path / "t")


def test_a_command_takes_the_decimal_mark(tmp_path, capsys):
    (tmp_path / "log.csv").write_text("bx;time\n1;1,250\n2;3\n")
    for mark, best in (",", 1), (".", 2):
        with pytest.raises(SystemExit):
            main(["tune", str(tmp_path / "log.csv"), "--decimal", mark, "--json"])
        assert json.loads(capsys.readouterr().out)["best"] == {"bx": best}


@given(
    values=arrays(float, (12, 3), elements=st.floats(-1e9, 1e9)),
    separator=st.sampled_from(["\t", ";", " | ", "   ", ",", ", "]),
    comma=st.booleans(),
    above=st.sampled_from(["", "Run 7 of 9\n\n", "# a, b and c\n", "a b c\n"]),
    between=st.sampled_from(["\n", "\n\n", "\n% a remark\n", " # a remark\n"]),
)
def test_values_and_their_lines_survive_any_layout_in_any_batches(
    values, separator, comma, above, between
):
    rows = [separator.join(f"{value:.17e}" for value in row) for row in values]
    rows = [row.replace(".", ",") if comma and "," not in separator else row for row in rows]
    text = above.replace("a b c", separator.join("abc")) + between.join(rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table_module, "_BATCH_CHARACTERS", 200)
        table = Table(io.StringIO(text), lambda names, _: names == [*"abc"])
        lines, found = zip(*table.values({"a": 0, "b": 1, "c": 2}), strict=True)
    np.testing.assert_array_equal(np.concatenate(found), values)
    for line, row in zip(np.concatenate(lines), rows, strict=True):
        assert text.split("\n")[line - 1].startswith(row)


def test_a_longitude_has_no_thousands(tmp_path):
    (tmp_path / "t").write_text(FAULT + "-72,668;-35,826;top center;35;16;14;104;450;100;15\n")
    assert read_faults(tmp_path / "t")[0].lon == -72.668


def test_tabs_keep_the_place_of_an_empty_cell(tmp_path):
    (tmp_path / "t").write_text("bx\ttime\tnote\n1\t2.5\t\n2\t\t3 of 4\n")
    assert labkit.load(tmp_path / "t").frame["status"].tolist() == ["ok", "crashed"]


@pytest.mark.parametrize(
    "text",
    [
        "run,bx,time,\nRun #1,1,2.5,\nRun #2,2,3.5,good\n",
        "# by hand\n# bx time (ms)\n1 2.5\n2 3.5\n",
        'bx,tile,time\n1,"16,16",2.5\n2,"16,16",3.5\n',
    ],
)
def test_remarks_and_pairs_do_not_disturb_a_log(tmp_path, text):
    (tmp_path / "t").write_text(text)
    frame = labkit.load(tmp_path / "t").frame
    assert frame[["bx", "time"]].to_numpy().tolist() == [[1, 2.5], [2, 3.5]]
    assert set(frame.get("tile", [])) <= {"16,16"}
