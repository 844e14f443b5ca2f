import tracemalloc

import netCDF4
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from labkit.errors import LabError
from labkit.workloads.tsunami import read_grid
from labkit.workloads.tsunami.bathymetry.coordinates import select

LON, LAT = np.array([178.5, 179.5, 180.5, 181.5]), np.array([10.0, 11.0, 12.0])
HEIGHTS = np.array(
    [[-4000.5, -3000, -2000, 15], [-4100, -3100, -2100, 25], [-4200, -3200, -50, 35]]
)


def rows(values, between=" "):
    return "".join(between.join(f"{value:g}" for value in row) + "\n" for row in values)


def nodes(lon=LON, heights=HEIGHTS):
    return np.column_stack([np.tile(lon, 3), np.repeat(LAT, 4), heights.ravel()])


def esri(values=HEIGHTS, no_data=-9999):
    header = "ncols 4\nnrows 3\nxllcorner 178\nyllcorner 9.5\ncellsize 1\n"
    return f"{header}NODATA_value {no_data}\n{rows(values[::-1])}"


GEOCLAW = "4 ncols\n3 nrows\n178.5 xlower\n10 ylower\n1.0D0 1.0D0 cellsize\n9999 nodata_value\n"
SURFER = f"DSAA\n4 3\n178.5 181.5\n10 12\n-4200 35\n{rows(HEIGHTS)}"
TEXTS = {
    "esri by corner": esri(),
    "esri by centre": esri()
    .replace("corner 178", "center 178.5")
    .replace("corner 9.5", "center 10"),
    "esri from Windows": "\ufeff" + esri().upper().replace(".", ",").replace("\n", "\r\n"),
    "esri without no-data": esri().replace("NODATA_value -9999\n", "\n"),
    "topotype 2": GEOCLAW + rows(HEIGHTS[::-1].reshape(-1, 1)),
    "topotype 3": GEOCLAW + rows(HEIGHTS[::-1]),
    "surfer": SURFER,
    "xyz": rows(nodes()),
    "xyz from the north-east": rows(nodes()[::-1], ", "),
    "xyz in ±180": rows(nodes((LON + 180) % 360 - 180), "\t"),
    "xyz with a title": "Survey 7\n\nlon;lat;elevation\n" + rows(nodes(), ";").replace(".", ","),
    "xyz with a dated title": "Survey 7 2024\n" + rows(nodes()),
    "xyz with a row of units": "latitude,longitude,altitude\ndegrees_north,degrees_east,m\n"
    + rows(nodes()[:, [1, 0, 2]], ","),
    "xyz with an index and remarks": ",lon ,lat ,elevation ,remarks\n"
    + rows(np.column_stack([range(12), nodes()]), ",").replace("\n", ",checked\n"),
    "xyz with latitude first": "Lat,Lon,Depth (m)\n"
    + rows(nodes()[:, [1, 0, 2]] * [1, 1, -1], ","),
}


def assert_is_the_sample(grid):
    assert grid.dims == ("lat", "lon")
    np.testing.assert_allclose(grid.lon, LON)
    np.testing.assert_allclose(grid.lat, LAT)
    np.testing.assert_allclose(grid, -HEIGHTS)


@pytest.fixture
def read(tmp_path):
    def written_and_read(text, **options):
        (tmp_path / "grid").write_text(text, encoding="utf-8")
        return read_grid(tmp_path / "grid", **options)

    return written_and_read


@pytest.mark.parametrize("name", TEXTS)
def test_every_text_format_gives_the_same_grid_whole_and_cropped(read, name):
    assert_is_the_sample(read(TEXTS[name]))
    cropped = read(TEXTS[name], region=(179, -179, 10.5, 12))
    np.testing.assert_allclose(cropped.lon, [179.5, 180.5])
    np.testing.assert_allclose(cropped, -HEIGHTS[1:, 1:3])


@pytest.mark.parametrize("between", [",", ";", "\t", " "])
@pytest.mark.parametrize("absent", ["NA", "n/a", "NULL", "#N/A", "#DIV/0!"])
def test_absent_values_at_the_top_of_a_table_are_gaps_and_not_a_title(read, absent, between):
    depths = -HEIGHTS
    depths[0] = np.nan
    table = rows(nodes(heights=depths)[:, [1, 0, 2]], between).replace("nan", absent)
    grid = read(between.join(["lat", "lon", "depth\n"]) + table, no_data="nearest")
    np.testing.assert_allclose(grid.lat, LAT)
    np.testing.assert_allclose(grid, -HEIGHTS[[1, 1, 2]])


NETCDFS = {
    "gebco": {"elevation": (("lat", "lon"), HEIGHTS), "lon": LON, "lat": LAT},
    "gmt, north first": {"z": (("y", "x"), HEIGHTS[::-1]), "x": LON, "y": LAT[::-1]},
    "most": {"bathy": (("i", "j"), -HEIGHTS.T), "LON": ("i", LON), "LAT": ("j", LAT)},
    "kilometres, with a time": {
        "h": (("t", "lat", "lon"), -HEIGHTS[None] / 1000, {"positive": "down", "units": "km"}),
        "lon": (LON + 180) % 360 - 180,
        "lat": LAT,
    },
    "flat, by pixel": {
        "z": ("xysize", HEIGHTS[::-1].ravel(), {"node_offset": 1}),
        "x_range": ("side", [178, 182]),
        "y_range": ("side", [9.5, 12.5]),
        "dimension": ("side", [4, 3]),
    },
}


@pytest.mark.parametrize("name", NETCDFS)
def test_every_netcdf_layout_gives_the_same_grid(tmp_path, name):
    xr.Dataset(NETCDFS[name]).to_netcdf(tmp_path / "grid.grd")
    assert_is_the_sample(read_grid(tmp_path / "grid.grd"))


def test_one_of_several_variables_must_be_named(tmp_path):
    both = NETCDFS["gebco"] | {"depth": (("lat", "lon"), 1 - HEIGHTS)}
    xr.Dataset(both).to_netcdf(tmp_path / "two.nc")
    with pytest.raises(LabError, match="several grids: elevation, depth"):
        read_grid(tmp_path / "two.nc")
    assert_is_the_sample(read_grid(tmp_path / "two.nc", variable="elevation"))


def test_a_region_across_the_date_line_is_read_without_the_rest(tmp_path):
    lon, lat = np.linspace(-180, 180, 3601), np.linspace(-90, 90, 1801)
    heights = (-5000 - np.add.outer(lat, lon % 360)).astype(np.float32)
    xr.Dataset({"elevation": (("lat", "lon"), heights), "lon": lon, "lat": lat}).to_netcdf(
        tmp_path / "globe.nc"
    )
    tracemalloc.start()
    grid = read_grid(tmp_path / "globe.nc", region=(175, -175, -40, 40))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < heights.nbytes / 5
    np.testing.assert_allclose(grid.lon, np.linspace(175, 185, 101))
    np.testing.assert_allclose(grid, 5000 + grid.lat + grid.lon, rtol=1e-6)


@given(
    start=st.sampled_from([-180, 0, -360]), west=st.integers(-180, 360), span=st.integers(2, 359)
)
def test_any_region_of_the_globe_is_one_run_of_meridians(start, west, span):
    lon = np.arange(start, start + 361.0)
    columns, named = select(lon, (west, (west + span + 180) % 360 - 180), circular=True)
    np.testing.assert_array_equal(named, np.arange(west, west + span + 1))
    np.testing.assert_array_equal(lon[columns] % 360, named % 360)


def test_large_coordinates_are_metres(read):
    grid = read(esri().replace("cellsize 1", "cellsize 500"))
    assert grid.dims == ("y", "x")
    assert read(esri(), coordinates="metres").dims == ("y", "x")


@pytest.mark.parametrize(
    ("header", "across", "down"),
    [
        ("x(m) y(m) depth(m)", 1, 1),
        ("X_km Y_km depth_ft", 1000, 0.3048),
        ("x y depth\nm m cm", 1, 0.01),
    ],
)
def test_a_header_in_metres_is_not_degrees(read, header, across, down):
    grid = read(f"{header}\n0 0 5\n2 0 5\n0 1 5\n2 1 5\n")
    assert grid.dims == ("y", "x")
    assert (grid.x[1], grid.y[1], grid[0, 0]) == (2 * across, across, 5 * down)


@pytest.mark.parametrize("form", ["CLASSIC", "64BIT_OFFSET", "64BIT_DATA"])
@pytest.mark.parametrize("length", [3, None])
def test_a_classic_netcdf_file_cut_anywhere_is_refused(tmp_path, form, length):
    with netCDF4.Dataset(tmp_path / "whole.nc", "w", format=f"NETCDF3_{form}") as file:
        file.title = "odd"
        file.createDimension("lat", length)
        file.createDimension("lon", 4)
        file.createVariable("lon", "f8", "lon")[:] = LON
        file.createVariable("lat", "i2", "lat")[:3] = LAT
        file.createVariable("elevation", "f4", ("lat", "lon"))[:3] = HEIGHTS
    assert_is_the_sample(read_grid(tmp_path / "whole.nc"))
    whole = (tmp_path / "whole.nc").read_bytes()
    for size in range(len(whole) - 1, 4, -7):
        (tmp_path / "cut.nc").write_bytes(whole[:size])
        with pytest.raises(LabError, match="cut off"):
            read_grid(tmp_path / "cut.nc")


@pytest.mark.parametrize("marker", [-9999, -32768, 1e38, np.nan, -77])
def test_no_data_is_named_unless_told_how_to_fill_it(read, marker):
    holed = np.where(HEIGHTS == -4200, marker, HEIGHTS)
    text = esri(holed, no_data=-77)
    with pytest.raises(LabError, match=r"no data in 1 of 12 cells, first at \(178.5, 12\)"):
        read(text)
    assert read(text, no_data="land")[2, 0] == 0
    assert read(text, no_data="nearest")[2, 0] in (4100, 3200)
    np.testing.assert_allclose(read(text, region=(179, 182, 0, 20)), -HEIGHTS[:, 1:])


def test_minus_9999_in_a_trench_is_a_depth(read):
    trench = HEIGHTS - 5799
    np.testing.assert_allclose(read(esri(trench)), -trench)
    assert 9999 in -trench


@pytest.mark.parametrize(
    "text",
    [esri(-HEIGHTS), rows(nodes(heights=-HEIGHTS)), "x y depth\n" + rows(nodes(heights=HEIGHTS))],
)
def test_an_unclear_sign_is_named_and_can_be_settled(read, text):
    with pytest.raises(LabError, match=r"sign of depth .* is unclear"):
        read(text)
    assert_is_the_sample(read(text, positive="up" if "depth" in text else "down"))


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("", {}, "is empty"),
        ("II*\0tiff", {}, "binary"),
        ("CDF\x01 and no more", {}, "starts like NetCDF"),
        ("some\nwords\n", {}, "is not a grid"),
        (esri()[:-12], {}, "10 values, but its header promises 4 × 3"),
        (esri().replace("-3100", "deep"), {}, "line 8 has 'deep' for a node"),
        (esri().replace("cellsize 1\n", ""), {}, "lacks cellsize"),
        (esri().replace("ncols 4", "ncols 4e12"), {}, "from 1 to 2,000,000"),
        (esri().replace("ncols 4\nnrows 3", "ncols 90000\nnrows 90000"), {}, "over the limit"),
        (esri(), {"region": (0, 10, 10, 12)}, "misses .* covers longitude 178.5 to 181.5"),
        (esri(), {"region": (178, 182, 12, 10)}, "not west, east, south, north"),
        (esri(), {"region": (180, 179.9, 10, 12)}, "both ends of the grid"),
        (esri(), {"positive": "sideways"}, "up, down"),
        ("~" + rows(nodes(), ","), {}, "line 1 has '~178.5' for x"),
        ("x,y,z\n1,2,(300)\n2,2,(310)\n", {}, r"line 2 has '\(300\)' for z"),
        ("x,y,z\nn/a,2,300\n2,2,310\n", {}, "line 2 has no x or no y"),
        (rows(nodes()[1:]), {}, "no data in 1 of 12"),
        (rows(nodes()) + "178.5 10 -1\n", {}, r"two different values at \(178.5, 10\)"),
        (rows(nodes()) + "1 2 3 4\n", {}, "line 13 has 4 columns, not 3"),
        (rows(np.random.default_rng(0).random((30, 3))), {}, "scattered"),
        (rows(HEIGHTS), {}, "4 columns and no grid's header"),
    ],
)
def test_a_bad_grid_is_refused_with_its_cause(read, text, options, cause):
    with pytest.raises(LabError, match=cause):
        read(text, **options)


@pytest.mark.parametrize(
    ("name", "shape", "south_west", "depths"),
    [
        ("etopo1_10min.asc", (4, 7), (-125, 48), {(-125, 48.5): 89, (-124, 48.5): -507}),
        ("etopo10min120W60W60S0S.asc", (361, 361), (-120, -60), {(-120, 0): 4207}),
        ("kahului_sample_1s.tt2", (46, 65), (203.519043, 20.890087), {(203.519, 20.9027): -3.339}),
        ("OK30s_SSL2.1.nc", (568, 357), (137.536667, 39.536667), {(137.5, 39.5): 2559.68}),
        (
            "earth-topography-10arcmin.nc",
            (1081, 2160),
            (-180, -90),
            {(0, -90): -2742, (0, 90): 4237},
        ),
    ],
)
def test_real_grids_read_as_their_files_say(files, name, shape, south_west, depths):
    grid = read_grid(files / name)
    assert grid.shape == shape
    assert (grid.lon[0], grid.lat[0]) == pytest.approx(south_west, abs=1e-6)
    for (lon, lat), depth in depths.items():
        assert grid.sel(lon=lon, lat=lat, method="nearest") == pytest.approx(depth)


def test_two_real_grids_of_one_ocean_agree(files, chile):
    globe = read_grid(files / "earth-topography-10arcmin.nc", region=(240, 300, -60, 0))
    assert np.corrcoef(globe.values.ravel(), chile[0].values.ravel())[0, 1] > 0.99


def test_surfers_blanks_are_no_data(files):
    with pytest.raises(LabError, match=r"no data .* first at \(2, 0\), which holds 1.70141e\+38"):
        read_grid(files / "simple_surfer_masked.grd")
    grid = read_grid(files / "simple_surfer_masked.grd", no_data="land", positive="up")
    np.testing.assert_array_equal(grid[:, 0], [1, -1, -2])
    np.testing.assert_array_equal(grid.lat, [0, 10, 20])
