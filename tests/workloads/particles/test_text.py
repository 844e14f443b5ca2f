import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from labkit.errors import LabError
from labkit.workloads.particles import Particles, read_particles, write_particles

ROWS = [[0.5, 1.25, -2.0, 3e-5, 4.0, 5.0, 6.0], [0.25, -1.0, 0.0, 0.5, 7.0, 8.0, -9.5]]
CSV = "m,x,y,z,vx,vy,vz\n0.5,1.25,-2,3e-5,4,5,6\n0.25,-1,0,0.5,7,8,-9.5\n"
SEVEN = "0.5 1.25 -2 3e-5 4 5 6\n0.25 -1 0 0.5 7 8 -9.5\n"


def read(folder, text):
    path = folder / "stars.txt"
    path.write_bytes(text.encode())
    return read_particles(path)


SPELLINGS = {
    "csv": CSV,
    "seven columns": SEVEN,
    "eight columns": "-1 0.5 1.25  -2 3e-5 4 5 6\n-1 0.25 -1 0 0.5 7 8 -9.5\n\n",
    "no header": CSV.partition("\n")[2],
    "windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "decimal commas between blanks": SEVEN.replace(".", ","),
    "tabs": CSV.replace(",", "\t"),
    "padded": CSV.upper().replace(",", " , "),
    "quoted": "\n".join(",".join(f'"{c}"' for c in line.split(",")) for line in CSV.split()),
    "title and empty rows": "Cluster 7, run 2 of 3\n,,,,,,\n" + CSV.replace("6\n", "6\n,,,,,,\n"),
    "comments": "# x, y and z are in pc\n" + SEVEN.replace("6\n", "6 # the heavy one\n# next\n"),
    "commented header": "# x y z m vx vy vz\n1.25 -2 3e-5 0.5 4 5 6\n-1 0 0.5 0.25 7 8 -9.5\n",
    "fortran": SEVEN.replace("3e-5", "0.3D-04").replace("-2", "−2."),
    "trailing separator": CSV.replace("\n", ",\n"),
    "other names and columns": ",Name,V_x,V_y,V_z,Mass [Msun],pos_x,pos_y,pos_z\n"
    '0,"A, the first",4,5,6,0.5,1.25,-2,3e-5\n1,,7,8,-9.5,0.25,-1,0,0.5\n',
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_same_particles(tmp_path, text):
    assert read(tmp_path, text).frame.to_numpy().tolist() == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SEVEN[:-8], "line 2 has '' for vy; .* Is the file cut off"),
        (CSV[:-5], "line 3 has '' for vz"),
        (SEVEN.replace("-9.5", "-9.5 1"), "line 2 has 8 columns, not 7"),
        (SEVEN.replace("1.25", "nan"), r"particle 0 \(line 1\) has position \[nan"),
        (CSV.replace("7,8", "inf,8"), r"particle 1 \(line 3\) has velocity \[inf"),
        (CSV.replace("0.25", "-0.25"), r"particle 1 \(line 3\) has mass -0.25"),
        (SEVEN.replace("1.25", "1.2.5"), "line 1 has '1.2.5' for x"),
        ("0.5 1.25\n" + SEVEN, "line 1 has 2 columns"),
        ("1 1,250 0 0 0 0 0", "line 1 has 1,250, where the mark could"),
        (CSV.replace("vz", "w"), "header lacks vz"),
        ("m,x,y,z,vx,vy,vz,mass\n1,2,3,4,5,6,7,8\n", "names m twice"),
        ("1 2 3 4\n", "line 1 has 4 columns"),
        ("", "found no particles"),
        ("m,x,y,z,vx,vy,vz\n", "found no particles"),
        ("\0\1\2" * 50, "not a table of UTF-8 text"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(LabError, match=f"stars.txt: .*{message}"):
        read(tmp_path, text)


@given(
    arrays(float, (3, 8), elements=st.floats(allow_nan=False, allow_infinity=False)),
    st.sampled_from(["a.csv", "a.HDF5"]),
)
def test_saving_loses_no_digit(tmp_path_factory, table, name):
    path = tmp_path_factory.mktemp("saved") / name
    saved = Particles(abs(table[:, 0]), table[:, 1:4], table[:, 4:7], 0, abs(table[:, 7]))
    write_particles(saved, path)
    np.testing.assert_array_equal(read_particles(path).frame, saved.frame)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("name", ["input16", "input128", "input1k", "input2k"])
def test_nbabel_files_match_numpy(shared, name):
    path = shared / "particles" / name
    np.testing.assert_array_equal(read_particles(path).frame, np.loadtxt(path)[:, 1:])


@pytest.mark.parametrize(
    "row", ["#N/A,0,0,0,0,0,0", "#DIV/0!,0,0,0,0,0,0", "1,,,,,,", "1,?,?,?,0,0,0"]
)
@pytest.mark.parametrize("line", [2, 3])
def test_a_spoilt_row_is_never_passed_over(tmp_path, row, line):
    rows = ["m,x,y,z,vx,vy,vz", "1,1,0,0,0,0,0", "1,2,0,0,0,0,0"]
    rows.insert(line - 1, row)
    (tmp_path / "stars.csv").write_text("\n".join(rows))
    with pytest.raises(LabError, match=f"line {line} has .* it must be a number"):
        read_particles(tmp_path / "stars.csv")
