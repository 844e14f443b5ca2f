import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from labkit.analysis.folding import MOST_CELLS, Axis, fold, in_order
from labkit.experiment import DeviceRecord, Header

rows = st.lists(
    st.tuples(st.integers(0, 3), st.sampled_from("pq"), st.floats(1, 9) | st.just(np.nan)),
    min_size=1,
    max_size=40,
)


@given(rows, st.sampled_from(["min", "max", "median"]))
def test_folding_agrees_with_pandas(rows, how):
    frame = pd.DataFrame(rows, columns=["x", "y", "value"], index=np.arange(len(rows)) * 3)
    values = frame["value"].to_numpy()
    x, y = Axis.over("x", [frame]), Axis.over("y", [frame])
    cells = fold(frame, x, y, values, {"min": values, "max": -values, "median": None}[how])
    groups = frame.groupby(["y", "x"])["value"]
    np.testing.assert_allclose(cells.values, groups.agg(how).unstack())
    np.testing.assert_array_equal(cells.counts, groups.size().unstack(fill_value=0))
    for (j, i), label in np.ndenumerate(cells.rows):
        assert label == -1 or frame.loc[label, ["x", "y"]].tolist() == [x.values[i], y.values[j]]


def test_a_long_axis_shares_cells_and_mixed_values_keep_an_order():
    frame = pd.DataFrame(
        {"long": range(4 * MOST_CELLS), "mixed": [2, "auto", 10, 0.5] * MOST_CELLS}
    )
    long, mixed = Axis.over("long", [frame]), Axis.over("mixed", [frame])
    assert long.labels[:2] == ["0–3", "4–7"]
    assert long.cells(frame).tolist() == [value // 4 for value in frame["long"]]
    assert mixed.labels == ["0.5", "2", "10", "auto"]
    assert mixed.cells(frame)[:4].tolist() == [1, 3, 2, 0]


def test_words_keep_the_experiments_order():
    space = {"p": {"allowed": ["single", "double", 8, 2]}}
    header = Header("toy", ["p"], {}, DeviceRecord(""), space=space)
    assert in_order({"double", 8, "single", 2}, "p", header) == [2, 8, "single", "double"]
