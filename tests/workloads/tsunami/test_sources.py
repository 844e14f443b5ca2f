"""Published formats. The layouts are their publishers', and the figures here are made up."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from labkit.cli import main
from labkit.errors import LabError
from labkit.workloads.tsunami import Fault, read_faults, read_surface
from labkit.workloads.tsunami.sources.faults import magnitude, uplift
from labkit.workloads.tsunami.sources.surface import source_notes

NODES = np.linspace(-2e5, 2e5, 41)
ALASKA = {"reference": "noaa sift", "units": "length=km,width=km,slip=m"}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="source"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@given(strike=st.floats(0, 360), dip=st.floats(1, 89), rake=st.floats(-180, 180))
def test_every_reference_point_of_one_fault_gives_one_uplift(strike, dip, rake):
    whole = Fault(0, 0, "top center", 3, strike, dip, rake, 120, 60, 4)
    bearing, slope = np.radians(strike), np.radians(dip)
    top, ahead = np.array([0, 0, 3]), 60 * np.array([np.sin(bearing), np.cos(bearing), 0])
    down = 60 * np.array([np.cos(bearing), -np.sin(bearing), np.tan(slope)]) * np.cos(slope)
    points = {
        "centroid": top + down / 2,
        "bottom center": top + down,
        "noaa sift": top + down * [1, 1, 0],
        "top upstrike corner": top + ahead,
        "top start corner": top - ahead,
        "bottom start corner": top - ahead + down,
    }
    expected = uplift([whole], NODES, NODES, False)
    for reference, (x, y, z) in points.items():
        moved = replace(whole, lon=1000 * x, lat=1000 * y, depth_km=z, reference=reference)
        np.testing.assert_allclose(uplift([moved], NODES, NODES, False), expected, atol=1e-6)


GEOCLAW = "Longitude,Latitude,Depth(km),Length,Width,Strike,Dip,Rake,Slip\n"
GEOCLAW += "150,45,5,100,50,220,15,90,250\n"
FAULT = Fault(150, 45, "bottom center", 25, 220, 15, 90, 100, 50, 2.5)


@pytest.mark.parametrize(
    "text",
    [
        "lon,lat,Depth(m),Length [km],width_m,strike,dip (°),rake_deg,Slip(cm),mu,strike_slip\n"
        "150,45,25000,100,50000,220,15,90,250,high,no\n",
        "lon,lat,depth,length,width,strike,dip,rake,slip\ndeg,deg,km,km,km,deg,deg,deg,m\n"
        "150,45,25,100,50,220,15,90,2.5\n",
        "lon lat depth_km length_km width_km strike dip rake slip_m slip_cm reference\n"
        "150 45 25 100 50 220 15 90 2.5 250 top upstrike corner\n",
    ],
)
def test_units_come_from_the_header(saved, text):
    assert read_faults(saved(text), reference="Bottom centre") == [FAULT]


def test_what_a_table_does_not_say_is_asked_for(saved):
    with pytest.raises(LabError, match=r"--reference.* --units length=km,width=km,slip=m\."):
        read_faults(saved(GEOCLAW))
    with pytest.raises(LabError, match=r"no known unit for slip"):
        read_faults(saved(GEOCLAW), reference="noaa sift", units="length=km,width=km")
    units = {"length": "km", "width": "km", "slip": "cm"}
    found = read_faults(saved(GEOCLAW), reference="noaa sift", units=units)
    assert found == [replace(FAULT, reference="noaa sift", depth_km=5)]


NOAA = """# Propagation database metadata file
# Name, Filename/URL, Long(deg), Lat(deg), Slip(m), Strike(deg), Dip(deg), Depth(km), \
Length(km), Width(km), Rake(deg)
zzsza7, zz_007_a_ha.nc, 151.0, 46.0, 1.0, 220.0, 15.0, 18.0, 100.0, 50.0, 90.0
zzszb7, zz_007_b_ha.nc, 150.0, 45.0, 1.0, 220.0, 15.0, 5.0, 100.0, 50.0, 90.0
"""


@pytest.mark.parametrize("slips", [{"zzszb7": 2.5}, "ZZSZB7 = 2.5", "2.5*zz7b"])
def test_unit_sources_are_picked_by_name(saved, slips):
    expected = replace(FAULT, reference="noaa sift", depth_km=5)
    assert read_faults(saved(NOAA), slips=slips) == [expected]


UCSB = """ #Total number of fault_segments=     2
#Fault_segment =   1 nx(Along-strike)=   2 Dx = 20.00km ny(downdip)=   1 Dy= 10.00 km
#Boundary of Fault_segment     1. EQ in cell (1,1). Lon:  150.0   Lat:  45.0
#Lon.  Lat.  Depth
  150.0  45.0  5.0
#Lat. Lon. depth slip rake strike dip t_rup mo
  45.0  150.0  8.0  150.0  95.0  220.0  30.0  0.0  0.1E+27
  45.1  150.1  8.0  250.0  85.0  220.0  30.0  4.0  0.2E+27
#Fault_segment =   2 nx(Along-strike)=   1 Dx = 15.00km ny(downdip)=   1 Dy= 12.00 km
#Lon.  Lat.  Depth
  151.0  46.0  5.0
#Lat. Lon. depth slip rake strike dip t_rup mo
  46.0  151.0  9.0  50.0  90.0  200.0  40.0  0.0  0.1E+26
"""
FSP = """% ---- FINITE-SOURCE RUPTURE MODEL ----
% Size : LEN = 40 km  WID = 10 km  Mw = 7.1  Mo = 5e+19 Nm
% Mech : STRK = 220 DIP = 30 RAKE = 90  Htop = 5.5 km
% Invs : Nx = 2  Nz = 1 Fmin = 0.01 Hz
% Invs : Dx = 20 km  Dz = 10 km
% Invs : Ntw = 6  Nsg = 2     (# of time-windows,# of fault segments)
% Invs : LEN = 3.0 s SHF = 1.5 s
% X,Y,Z coordinates in km; SLIP in m
% Coordinates are given for center of each subfault or segment: |'|
% SEGMENT # 1: STRIKE = 220 deg DIP = 30 deg
% LEN = 40 km WID = 10 km
% coordinates of top-center
% LAT = 45.05, LON = 150.05
% Nsbfs = 2 subfaults
% LAT LON X==EW Y==NS Z SLIP RAKE TRUP
% ------
  45.0  150.0  0.0  0.0  8.0  1.5  95.0  0.0
  45.1  150.1  7.9  11.1  8.0  2.5  85.0  4.0
% SEGMENT # 2: STRIKE = 200 deg DIP = 40 deg
% LEN = 15 km WID = 12 km
% Nsbfs = 1 subfaults
% LAT LON X==EW Y==NS Z SLIP
  46.0  151.0  79.0  111.0  9.0  0.5
"""
INVERSION = [
    Fault(150, 45, "centroid", 8, 220, 30, 95, 20, 10, 1.5),
    Fault(150.1, 45.1, "centroid", 8, 220, 30, 85, 20, 10, 2.5),
    Fault(151, 46, "centroid", 9, 200, 40, 90, 15, 12, 0.5),
]


def geometry(faults):
    return [replace(fault, rigidity_pa=Fault.rigidity_pa) for fault in faults]


@pytest.mark.parametrize(
    ("text", "expected"),
    [(FSP, 7.066), (UCSB, 6.928), (FSP.replace("SLIP in m", "SLIP in cm"), 5.634)],
)
def test_a_stated_moment_gives_the_magnitude_unless_a_unit_is_wrong(saved, text, expected):
    assert magnitude(read_faults(saved(text))) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("text", [UCSB, FSP])
def test_each_segment_has_its_own_angles_and_sizes(saved, text):
    assert geometry(read_faults(saved(text))) == INVERSION


def test_srcmod_places_one_segment_by_its_top_centres(saved):
    lines = FSP.replace("Nsg = 2", "Nsg = 1").replace("for center", "for top-center").split("\n")
    found = read_faults(saved("\n".join(lines[:9] + lines[14:18])))
    assert geometry(found) == [replace(fault, reference="top center") for fault in INVERSION[:2]]


def test_a_dip_over_90_lifts_as_one_just_under_it_does(saved):
    lon, lat = 151 + NODES / 1e6, 46 + NODES / 1e6
    under, over = (
        uplift(read_faults(saved(FSP.replace("DIP = 40", f"DIP = {dip}"))), lon, lat, True)
        for dip in (89.9, 90.1)
    )
    np.testing.assert_allclose(over, under, atol=0.05 * under.max())


def test_a_top_row_above_the_sea_floor_is_lowered_to_it(saved):
    with pytest.warns(UserWarning, match="2 subfaults .* up to 1.5 km"):
        found = read_faults(saved(UCSB.replace("  8.0  ", "  1.0  ")))
    assert [fault.top_km for fault in found[:2]] == pytest.approx([0, 0])


def test_the_magnitude_takes_a_stated_rigidity(saved):
    text = UCSB.replace("t_rup mo", "t_rup rigidity(dyne/cm2)").replace("0.2E+27", "3e11")
    found = read_faults(saved(text.replace("0.1E+27", "3e11").replace("0.1E+26", "3e11")))
    # 30 GPa × (200 km² × 4 m + 180 km² × 0.5 m) is 2.67e19 N m.
    assert magnitude(found) == pytest.approx(6.884, abs=1e-3)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (NOAA, {}, "lists 2 of NOAA's unit sources.* --slips"),
        (NOAA, {"slips": "zzszb8=1"}, "no unit source called 'zzszb8'.* like zzsza7"),
        (NOAA, {"slips": "zzszb7"}, "Name each one once"),
        (NOAA, {"slips": "zzszb7=much"}, "number of metres"),
        (GEOCLAW, {"units": "slip=yards"}, "unknown unit of slip"),
        (GEOCLAW.replace("Dip", "Dip(rad)"), ALASKA, "dip is in rad"),
        (UCSB, {"slips": "a=1"}, "for named unit sources"),
        (UCSB.partition("#Fault_segment =   2")[0], {}, "1 segments, but its header promises 2"),
        (UCSB.partition("  45.1")[0].replace("=     2", "= 1"), {}, "1 subfaults .* promises 2"),
        (UCSB.replace("4.0  0.2E+27", ""), {}, "line 8 has 7 columns, not 9"),
        (FSP.partition("% SEGMENT # 2")[0], {}, "1 segments, but its header promises 2"),
        (FSP.replace("Coordinates are given", ""), {}, "--reference"),
        (FSP.replace("RAKE = 90", "RAKE = 999"), {}, "does not give rake"),
        (FSP.replace("2.5  85", "n/a  85"), {}, "line 18 has 'n/a' for slip"),
    ],
)
def test_a_published_file_is_refused_with_its_cause(saved, text, options, cause):
    with pytest.raises(LabError, match=cause):
        read_faults(saved(text), **options)


LIFT = np.array([[0, 0.5, 0], [1, 2, -1]])  # the north row first
HEADER = "3 mx\n2 my\n2 mt\n150 xlower\n45 ylower\n0.0 t0\n0.5 dx\n0.25 dy\n10.0 dt\n"
DTOPO = {
    1: "".join(
        f"{t} {150 + i / 2} {45.25 - j / 4} {t * dz}\n"
        for t in (0, 1)
        for (j, i), dz in np.ndenumerate(LIFT)
    ),
    2: HEADER + "".join(f"{t * dz}\n" for t in (0, 1) for dz in LIFT.flat),
    3: HEADER + "".join(" ".join(map(str, t * row)) + "\n" for t in (0, 1) for row in LIFT),
}


@pytest.mark.parametrize("kind", DTOPO)
def test_the_last_time_of_a_dtopo_file_is_the_uplift(saved, kind):
    surface = read_surface(saved(DTOPO[kind]))
    assert surface.to_numpy().tolist() == LIFT[::-1].tolist()
    assert (surface.lon.values.tolist(), surface.lat.values.tolist()) == (
        [150, 150.5, 151],
        [45, 45.25],
    )
    with pytest.raises(LabError, match="Use read_surface"):
        read_faults(saved(DTOPO[kind]))
    with pytest.raises(LabError, match="cut"):
        read_surface(saved(DTOPO[kind].rstrip().rpartition("\n")[0]))


@pytest.mark.parametrize(
    ("text", "options", "note"),
    [(DTOPO[3], [], ""), (NOAA, ["--slips", "zzszb7=2.5"], "magnitude Mw 7.73")],
)
def test_the_command_takes_published_sources(saved, capsys, text, options, note):
    header = "ncols 40\nnrows 40\nxllcenter 145\nyllcenter 40\ncellsize 0.25\n"
    sea = saved(header + "-4000\n" * 1600, "sea.asc")
    with pytest.raises(SystemExit):
        main(["tsunami", str(sea), str(saved(text)), "--hours", "0", "--json", *options])
    report = json.loads(capsys.readouterr().out)
    assert report["max_height_m"] > 0.5
    assert note in report["notes"]
    assert "outside" not in report["notes"]


@pytest.mark.parametrize("as_surface", [False, True])
@pytest.mark.parametrize(("south", "share"), [(0.05, 50), (-5, 0)])
def test_a_region_that_cuts_off_uplift_gets_a_note(as_surface, south, share):
    fault = Fault(-179.9, 0, "centroid", 20, 0, 15, 90, 400, 80, 5)
    lon, lat = np.arange(175, 185, 0.1), np.arange(-5.05, 5.1, 0.1)
    source = xr.DataArray(uplift([fault], lon, lat, True), {"lat": lat, "lon": lon})
    sea = xr.ones_like(source).sel(lat=slice(south - 0.01, None))
    notes = " ".join(source_notes(source if as_surface else fault, sea))
    found = re.search(r"About (\d+)% of the uplift", notes)
    assert (int(found[1]) if found else 0) == pytest.approx(share, rel=0.1)


def test_alaskas_uplift_is_geoclaws(files):
    theirs = read_surface(files / "alaska1964_test_data.tt3")
    faults = read_faults(files / "alaska1964.csv", **ALASKA)
    ours = uplift(faults, theirs.lon.values, theirs.lat.values, True)
    peak = float(theirs.max())
    assert ours.max() == pytest.approx(peak, rel=0.002)
    np.testing.assert_allclose(ours, theirs, atol=0.035 * peak)
    # What differs is the map: GeoClaw takes the sphere as flat around each subfault.
    lon, lat = np.meshgrid(theirs.lon, theirs.lat)
    degree_m = np.radians(6_367_500)
    flat = sum(
        f.lift(degree_m * np.cos(np.radians(lat)) * (lon - f.lon), degree_m * (lat - f.lat))
        for f in faults
    )
    np.testing.assert_allclose(flat, theirs, atol=1e-4 * peak)


def test_alaskas_faults_are_noaas_unit_sources(files):
    listed = read_faults(files / "alaska1964.csv", **ALASKA)[:2]
    assert read_faults(files / "info_sz.dat.txt", slips="19.5*ac31a+19.5*ac31b") == listed


def test_landers_has_its_published_magnitude(files):
    faults = read_faults(files / "s1992LANDER01COHE.fsp")
    assert (len(faults), {fault.strike for fault in faults}) == (204, {354, 331, 322})
    assert magnitude(faults) == pytest.approx(7.08, abs=0.04)
