"""The download, against a stand-in for Ensaio. Nothing here uses the network."""

import sys
from types import SimpleNamespace

import pytest

from labkit.errors import LabError
from labkit.workloads.tsunami import fetch_etopo


def stand_in(monkeypatch, fetch):
    monkeypatch.setitem(sys.modules, "ensaio", SimpleNamespace(fetch_earth_topography=fetch))


def test_it_asks_for_the_first_version(monkeypatch, tmp_path):
    stand_in(monkeypatch, lambda version: str(tmp_path / f"v{version}.nc"))
    assert fetch_etopo() == tmp_path / "v1.nc"


@pytest.mark.parametrize("failure", [ConnectionError("no route"), ValueError("MD5 hash differs")])
def test_a_failed_download_says_why_and_what_to_do(monkeypatch, failure):
    def fail(version):
        raise failure

    stand_in(monkeypatch, fail)
    with pytest.raises(LabError, match=f"could not be downloaded .*{failure}.* grid of your own"):
        fetch_etopo()


def test_without_ensaio_it_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ensaio", None)
    with pytest.raises(LabError, match=r"\[etopo\]"):
        fetch_etopo()
