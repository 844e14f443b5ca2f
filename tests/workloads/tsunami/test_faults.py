import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit.errors import LabError
from labkit.workloads.tsunami import Fault, read_faults
from labkit.workloads.tsunami.sources import okada
from labkit.workloads.tsunami.sources.faults import uplift

HEADER = "lon,lat,reference,depth_km,strike,dip,rake,length_km,width_km,slip_m"
ROW = "142.5,38.25,top center,10,193,14,81,200,80,7.5"
FAULT = Fault(142.5, 38.25, "top center", 10, 193, 14, 81, 200, 80, 7.5)
SLIPS = {"strike": (1, 0, 0), "dip": (0, 1, 0), "tensile": (0, 0, 1)}
NODES = np.linspace(-3e5, 3e5, 61)


def test_okadas_table_2_is_matched_to_its_last_digit(files):
    table = pd.read_csv(files / "okada1985_table2.csv")
    assert 90 in table["dip_deg"].values
    for row in table.itertuples():
        shape = {"bottom": row.d, "dip_deg": row.dip_deg, "length": row.L, "width": row.W}
        found = okada.displacement(row.x, row.y, **shape, slip=SLIPS[row.mode])
        assert [float(f"{value:.3e}") for value in found.round(14)] == [row.ux, row.uy, row.uz]


@pytest.mark.parametrize("mode", SLIPS)
@pytest.mark.parametrize("dip", [89.99, 89.999, 89.99999, 90 - 1e-10])
def test_a_nearly_vertical_fault_is_nearly_a_vertical_one(mode, dip):
    x, y = np.meshgrid(np.arange(-4.0, 8), np.arange(-5.0, 6))
    near, vertical = (
        okada.displacement(x, y, bottom=4, dip_deg=angle, length=3, width=2, slip=SLIPS[mode])
        for angle in (dip, 90)
    )
    np.testing.assert_allclose(near, vertical, atol=1e-4)


def test_a_long_vertical_fault_slides_as_a_screw_dislocation():
    y = np.array([-7.0, -1, 0.5, 3])
    found = okada.displacement(5e5, y, bottom=4, dip_deg=90, length=1e6, width=4, slip=(1, 0, 0))
    np.testing.assert_allclose(found[0], -np.arctan(4 / y) / np.pi, atol=1e-5)


def test_a_thrust_lifts_the_hanging_wall_to_the_right_of_its_strike():
    fault = Fault(0, 0, "top center", 0, 0, 30, 90, 400, 50, 2)
    west, east = fault.lift(np.array([-1.0, 1.0]), np.zeros(2))
    assert east - west == pytest.approx(2 * np.sin(np.radians(30)), rel=1e-3)


@given(strike=st.floats(0, 360), dip=st.floats(1, 90), rake=st.floats(-180, 180))
def test_a_fault_is_the_sum_of_its_quarters_placed_by_their_centroids(strike, dip, rake):
    whole = Fault(0, 0, "top center", 3, strike, dip, rake, 120, 60, 4)
    bearing, slope = np.radians(strike), np.radians(dip)
    along = np.array([np.sin(bearing), np.cos(bearing), 0])
    down = np.array(
        [np.cos(bearing) * np.cos(slope), -np.sin(bearing) * np.cos(slope), np.sin(slope)]
    )
    centres = [[0, 0, 3] + a * along + b * down for a in (-30, 30) for b in (15, 45)]
    quarters = [
        Fault(1000 * x, 1000 * y, "centroid", z, strike, dip, rake, 60, 30, 4)
        for x, y, z in centres
    ]
    summed, expected = (uplift(faults, NODES, NODES, False) for faults in (quarters, [whole]))
    np.testing.assert_allclose(summed, expected, atol=1e-3 if dip > 89.99 else 1e-6)


def test_many_subfaults_on_a_large_grid_are_summed_to_a_thousandth():
    lon, lat = np.linspace(165, 195, 201), np.linspace(35, 62, 181)
    pieces = [
        Fault(
            179.2 + 0.4 * i - 360 * (i > 2),
            50 + 0.2 * j,
            "centroid",
            9 + 5 * j,
            270,
            13,
            90,
            28,
            23,
            1 + i,
        )
        for i in range(6)
        for j in range(5)
    ]
    exact = sum(uplift([piece], lon, lat, True) for piece in pieces)
    quick = uplift(pieces, lon, lat, True)
    assert 0 < np.abs(quick - exact).max() < 1e-3 * exact.max()


@pytest.mark.parametrize("depth_km", [1, 8, 13, 60])
def test_a_fault_at_any_depth_is_interpolated_to_a_thousandth(depth_km):
    fault, nodes = Fault(0, 0, "top center", depth_km, 20, 30, 80, 90, 40, 3), 1e3 * np.r_[-550:551]
    quick, some = uplift([fault], nodes, nodes, False), slice(400, 700)
    exact = fault.lift(nodes[some], nodes[some, None])
    assert np.abs(quick[some, some] - exact).max() < 1e-3 * exact.max()


def test_the_sphere_is_locally_a_plane():
    fault = dataclasses.replace(FAULT, lon=0, lat=0)
    degrees = np.degrees(NODES / 6_371_000)
    on_plane = uplift([fault], NODES, NODES, False)
    np.testing.assert_allclose(uplift([fault], degrees + 360, degrees, True), on_plane, atol=2e-3)


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}\n{ROW}\n",
        f"\ufeffA source, for testing\r\n\r\n{HEADER.upper()}\r\n\r\n{ROW.title()}\r\n,,,,\r\n",
        f"{HEADER}\n{ROW}".replace(",", ";").replace(".", ","),
        f"{HEADER}\n{ROW}".replace(",", "\t"),
        f"# {HEADER}\n{ROW}".replace(",", ", "),
        f"{HEADER}\n# the main shock\n{ROW}".replace(",", "  "),
        f"{HEADER.replace(',', ' ,')}\n{ROW}",
        f"id,{HEADER}\n7,{ROW}".replace("top center", '"top centre"'),
        f"{HEADER}\n{ROW}".replace("depth_km", "Depth (km)").replace("lon,", "Longitude,"),
    ],
)
def test_a_source_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "source.csv").write_text(text, encoding="utf-8")
    assert read_faults(tmp_path / "source.csv") == [FAULT]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ROW, "no header"),
        (HEADER, "no faults"),
        (f"{HEADER}\n{ROW}\n#N/A,{ROW.partition(',')[2]}", "line 3 has '#N/A' for lon"),
        (f"{HEADER.replace('rake', 'rak')}\n{ROW}", "lacks rake"),
        (f"{HEADER}\n{ROW}\n{ROW.replace('193', 'north')}", "line 3 has 'north' for strike"),
        (f"{HEADER}\n{ROW.replace('7.5', 'nan')}", "slip_m is nan"),
        (f"{HEADER}\n{ROW.replace('7.5', '7,5')}", "11 columns, not 10"),
        (f"{HEADER}\n{ROW.replace('top center', 'corner')}", "one of 'top center', 'centroid'"),
        (f"{HEADER}\n{ROW.replace('top center,10', 'centroid,2')}", "above the sea floor"),
        (f"{HEADER}\n{ROW.replace(',200,', ',200000,')}", "in kilometres"),
        (f"{HEADER}\n{ROW.replace(',14,', ',114,')}", "dip is 114"),
    ],
)
def test_a_bad_source_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "source.csv").write_text(text)
    with pytest.raises(LabError, match=cause):
        read_faults(tmp_path / "source.csv")
