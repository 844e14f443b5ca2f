import gzip
import json
import warnings

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import labkit
from labkit.errors import LabError
from labkit.experiment.importers import json_stream

ENTRIES = [
    {"block_size_x": 32, "kind": "a", "time": "2.0", "times": ["1", 2, 3], "GFLOP/s": 5.0},
    {"block_size_x": 64, "kind": "a", "time": "RuntimeFailedConfig"},
    {"block_size_x": 96, "kind": "b", "__error__": "CompilationFailedConfig"},
    {"block_size_x": 128, "kind": "b", "time": 1e20},
    {"block_size_x": 256, "kind": 'q"}', "time": 1.25e-1, "GFLOP/s": 80.0},
]
STATUSES = ["ok", "crashed", "compile_error", "crashed", "ok"]
CACHE = {
    "device_name": "",
    "kernel_name": "k",
    "tune_params_keys": ["block_size_x", "kind"],
    "objective": "time",
    "cache": {str(place): entry for place, entry in enumerate(ENTRIES)},
}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("json") / "cache.json"

    def read(text):
        path.write_text(text)
        return labkit.load(path)

    return read


@pytest.mark.parametrize("layout", [{}, {"indent": 2}, {"sort_keys": True}])
@pytest.mark.parametrize("chunk", [1, 7, 2**20])
def test_a_cache_with_old_and_new_failures(load, layout, chunk, monkeypatch):
    monkeypatch.setattr(json_stream, "_CHUNK", chunk)
    results = load(json.dumps(CACHE, **layout))
    assert results.frame["status"].tolist() == STATUSES
    assert results.frame["time"].dropna().tolist() == [2, 0.125]
    assert results.frame["gflops"].dropna().tolist() == [5, 80]
    assert results.trial(0).metrics["time_spread"] == 50
    assert results.header.provenance == "published for an unnamed device"


def test_an_interrupted_cache_ends_in_a_comma(load):
    assert load(json.dumps(CACHE)[:-2] + ",").frame["status"].tolist() == STATUSES


TEXT = json.dumps(CACHE)
ENDS = [TEXT.index(json.dumps(entry)) + len(json.dumps(entry)) for entry in ENTRIES]


@given(st.integers(ENDS[0], len(TEXT)))
def test_a_cache_cut_anywhere_keeps_its_whole_entries(load, length):
    with warnings.catch_warnings(action="ignore"):
        results = load(TEXT[:length])
    assert results.frame["status"].tolist() == STATUSES[: sum(end <= length for end in ENDS)]


def test_t4_with_empty_units_and_errors_as_values(load):
    def result(x, invalidity, value):
        measured = [{"name": "time", "value": value, "unit": ""}]
        return {"configuration": {"x": x}, "invalidity": invalidity, "measurements": measured}

    rows = [
        result(1, " Correct. ", 2),
        result(2, "correct", "InvalidConfig"),
        result(3, "compile", 1),
    ]
    results = load(json.dumps({"results": rows, "metadata": {"timeunit": "miliseconds"}}))
    assert results.frame["status"].tolist() == ["ok", "invalid", "compile_error"]
    assert results.header.metrics["time"].unit == "ms"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"a": 1}', "neither a Kernel Tuner cache"),
        ('// mine\n{"a": 1}', "does not begin with {"),
        ('{"results": []}', "no trials"),
        ('{"results": [{"a": 1}]}', "lacks 'configuration'"),
        ('{"cache": {"1": {"x": 1}}}', "without `tune_params_keys`"),
        ('{"tune_params_keys": ["x"],\n"cache": {"1": {"x": 1 "time": 2}}}', "near line 2"),
    ],
)
def test_a_bad_document_names_the_cause(load, text, words):
    with pytest.raises(LabError, match=words):
        load(text)


def test_a_real_cache_agrees_with_json_and_with_its_t4_twin(shared):
    path = shared / "tuning" / "convolution_A100.ktcache.json.gz"
    entries = json.loads(gzip.decompress(path.read_bytes()))["cache"].values()
    times = [entry["time"] for entry in entries if isinstance(entry.get("time"), float)]
    cache, t4 = labkit.load(path), labkit.load(path.with_name("convolution_A100.T4.json.gz"))
    assert cache.frame["time"].dropna().tolist() == times
    columns = [*cache.header.parameters, "status", "time"]
    pd.testing.assert_frame_equal(cache.frame[columns], t4.frame[columns])


def test_a_block_size_in_quotes_is_still_a_size(load):
    results = load(TEXT.replace('"block_size_x": 32', '"block_size_x": "32"'))
    assert results.frame["threads_per_block"].tolist() == [32, 64, 96, 128, 256]
