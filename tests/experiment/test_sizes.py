import pytest

from labkit.experiment.sizes import usual_sizes


@pytest.mark.parametrize(
    ("names", "sizes"),
    [
        (["bx", "Problem Size", "block_size", "tile_size_x"], ["Problem Size"]),
        (["M", "N", "K", "BLOCK_K"], ["M", "N", "K"]),
        (["k", "rows", "width"], []),
    ],
)
def test_usual_names_are_sizes_and_a_launchs_are_not(names, sizes):
    assert usual_sizes(names) == sizes
