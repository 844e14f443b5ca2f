import gzip
import json
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit.errors import LabError
from labkit.experiment import METRICS, DeviceRecord, Header, Results, Settings, Trial
from labkit.experiment.results_file import Reader, encode_trial, read_results, write_results
from labkit.experiment.results_writer import ResultsWriter
from labkit.meters.timeline import Timeline

HEADER = Header("toy", ("n",), METRICS, DeviceRecord("abacus", "opencl"), kernel_hash="1")
TIMELINE = Timeline([0, 1], [0.0, 0.5], [1.0, 2.0], 2, 2)

# Exactly as format 1 is written. It must open in every later release.
FORMAT_1 = """\
{"format":1,"experiment":"toy","metrics":{"time":{"unit":"ms","direction":"min","description":""}},\
"device":{"name":"abacus","backend":"cuda","kind":"gpu","driver":"1","limits":{"multiprocessors":2,\
"max_threads_per_block":64,"max_block":[64,64,64],"max_grid":[9,9,9],"shared_bytes_per_block":8,\
"memory_bytes":8,"max_allocation_bytes":8,"cache_bytes":8,"double_precision":true},"ceilings":\
{"bandwidth_gbs":1.0,"single_gflops":4.0,"double_gflops":null}},"origin":"recorded","title":"",\
"credit":"","date":"2026-12-25T20:00:00+00:00","kernel_hash":"1","sources":{"k.cl":"..."},\
"settings":{"repeats":null,"cold":true,"counters":false,"energy":false},"missing":{},\
"convention":"","axes":null,"shown":["time"],"versions":{"labkit":"0.1.0"},"space":{"parameters":\
[{"name":"n","description":"","allowed":{"from":1,"to":9,"step":1},"setup":false,"fixed":false,\
"follows":false}],"constraints":["n is small"]}}
{"config":{"n":1},"status":"ok","metrics":{"time":2.5},"strategy":"sweep","seed":0,"method":\
{"checked":true,"blocks":4}}
{"config":{"n":2},"status":"wrong","metrics":{},"strategy":"sweep","seed":0,"message":"off by 1"}
"""


def trial(n, **more):
    return Trial({"n": n}, "ok", {"time": n / 2}, origin="recorded", **more)


@pytest.fixture
def path(tmp_path):
    write_results(Results(HEADER).extend(map(trial, (1, 2, 3))), tmp_path / "run.jsonl")
    return tmp_path / "run.jsonl"


def test_format_1_opens_whole(path):
    path.write_text(FORMAT_1)
    results = read_results(path)
    assert list(results.trials()) == [
        Trial(
            {"n": 1},
            "ok",
            {"time": 2.5},
            "",
            {"checked": True, "blocks": 4},
            "sweep",
            0,
            "recorded",
        ),
        Trial({"n": 2}, "wrong", {}, "off by 1", {}, "sweep", 0, "recorded"),
    ]
    header = results.header
    assert (header.device.limits.max_block, header.device.ceilings.single_gflops) == ((64,) * 3, 4)
    assert (header.settings.cold, header.constraints) == (True, ("n is small",))


@given(
    st.lists(
        st.builds(
            Trial,
            st.fixed_dictionaries(
                {"n": st.integers(-(2**40), 2**40) | st.floats(0, 9) | st.text()}
            ),
            st.just("ok"),
            st.dictionaries(st.sampled_from(["time", "gflops"]), st.floats(1e-9, 1e12)),
            st.text(),
            seed=st.none() | st.integers(0, 99),
            origin=st.just("recorded"),
        ),
        max_size=6,
    ),
    st.sampled_from(["run.jsonl", "run.jsonl.gz"]),
)
@pytest.mark.slow
def test_trials_come_back_as_they_were_written(tmp_path_factory, trials, name):
    path = tmp_path_factory.mktemp("round") / name
    write_results(Results(HEADER).extend(trials), path)
    assert list(read_results(path).trials()) == trials


def test_a_torn_last_line_is_dropped_with_a_warning_and_the_file_resumes(path):
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.warns(UserWarning, match="line 4 was cut off"):
        writer = ResultsWriter(path, HEADER)
    writer.append(trial(4, timeline=TIMELINE))
    writer.close()
    assert list(read_results(path).trials()) == [trial(1), trial(2), trial(4, timeline=TIMELINE)]


def test_a_reader_follows_a_file_that_grows_a_byte_at_a_time(path):
    reader = Reader(path)
    for byte in encode_trial(trial(4)) + encode_trial(trial(5)):
        with path.open("ab") as file:
            file.write(bytes([byte]))
        reader.read_more()
    assert reader.results.frame["n"].tolist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda text: text.replace('"time":1.0}', '"time":1.0'), "line 3 is not JSON"),
        (lambda text: text.replace('{"n":2}', "{}"), "line 3 is not a trial .*lacks 'n'"),
        (lambda text: text.replace('"time":1.0', '"time":"1"'), "a metric is not a number"),
        (lambda text: text.replace('"format":1', '"format":2'), "format 2, which is newer"),
        (lambda text: text.replace('"device"', '"devise"'), "line 1 is not a whole header"),
        (lambda text: text.partition("\n")[2], "does not begin with a header"),
    ],
)
def test_a_damaged_file_is_named_and_left_alone(path, spoil, words):
    path.write_text(spoilt := spoil(path.read_text()))
    for opener in (read_results, lambda path: ResultsWriter(path, HEADER)):
        with pytest.raises(LabError, match=words):
            opener(path)
    assert path.read_text() == spoilt


def test_half_a_gzip_file_is_named(path):
    (packed := path.with_suffix(".jsonl.gz")).write_bytes(gzip.compress(path.read_bytes())[:-30])
    with pytest.raises(LabError, match="not a whole gzip file"):
        read_results(packed)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"kernel_hash": "2"}, "another version of the kernel"),
        ({"experiment": "other"}, "holds the experiment toy"),
        ({"device": DeviceRecord("slide rule", "opencl")}, "abacus.*slide rule"),
        ({"settings": Settings(cold=True)}, "cold=False, and this run has cold=True"),
    ],
)
def test_another_kind_of_run_is_never_appended(path, change, words):
    before = path.read_bytes()
    with pytest.raises(LabError, match=words):
        ResultsWriter(path, replace(HEADER, **change))
    assert path.read_bytes() == before


def test_a_file_takes_one_writer_at_a_time(path):
    first = ResultsWriter(path, HEADER)
    with pytest.raises(LabError, match="another run is writing"):
        ResultsWriter(path, HEADER)
    first.append(trial(4))
    first.close()
    assert len(ResultsWriter(path, HEADER).earlier) == 4


@pytest.mark.slow
def test_a_full_disk_loses_no_finished_trial(path):
    """A limit on file size fails a write part-way, just as a full disk does."""
    script = f"""
import resource, sys
from pathlib import Path
from labkit.experiment import Trial
from labkit.experiment.results_writer import ResultsWriter
from labkit.experiment.results_file import read_header
path = Path(sys.argv[1])
writer = ResultsWriter(path, read_header(path))
resource.setrlimit(resource.RLIMIT_FSIZE, ({path.stat().st_size + 500},) * 2)
for n in range(4, 100):
    writer.append(Trial({{"n": n}}, "ok"))
    print(n)
"""
    run = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert "The trials before this one are safe" in run.stderr
    stored = [json.loads(line)["config"]["n"] for line in path.read_text().splitlines()[1:]]
    assert stored[3:] == list(map(int, run.stdout.split())) != []
