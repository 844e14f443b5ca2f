"""The whole call, where there is no GPU to probe."""

import gzip
import json
import re
from dataclasses import asdict, replace

import numpy as np
import pytest

import labkit
from labkit.api import standing_by
from labkit.devices import list_devices
from labkit.experiment.recording import shipped
from labkit.experiment.results_file import side_path
from labkit.meters.evidence import Listing

without_a_gpu = pytest.mark.skipif(
    any(info.nvidia for info in list_devices()), reason="it is for machines with no GPU"
)
SCRIPT = '''
import numpy as np, labkit
a = np.arange(4096, dtype="f")
mine = labkit.kernel(
    """__kernel void k(__global const float *a, __global float *out) {
        out[get_global_id(0)] = a[get_global_id(0)] * V; }""",
    {"a": a, "out": 0 * a}, {"V": [2, 3], "b": [64, 4096]},
    block="b", threads=4096, reference={"out": 2 * a},
)
'''


@pytest.fixture
def script(tmp_path):
    (path := tmp_path / "mine.py").write_text(SCRIPT)
    return path


@pytest.fixture(autouse=True)
def no_worker_is_left():
    yield
    for runner in list(standing_by._IDLE):
        standing_by._dismiss(runner)


def test_on_a_cpu_it_gives_what_it_can_and_says_what_is_missing(cli, cpu, script, tmp_path):
    out = tmp_path / "run.jsonl"
    ran = cli("diagnose", script, "V=2", "b=4096", "--device=cpu", "--json", "--out", out)
    answer = json.loads(ran.out)
    assert ran.status == 0
    few = [(f["cause"], f["line"]) for f in answer["findings"] if f["cause"] == "too_few_blocks"]
    assert few == [("too_few_blocks", None)] * (cpu.info.limits.multiprocessors > 1)
    assert any("only NVIDIA's GPUs can be probed" in note for note in answer["notes"])
    assert json.loads(cli("diagnose", out, "--json").out)["findings"] == answer["findings"]


def test_a_wrong_kernel_is_not_diagnosed_and_exits_with_1(cli, script):
    ran = cli("diagnose", script, "V=3", "b=64", "--device=cpu", "--json")
    answer = json.loads(ran.out)
    assert (ran.status, answer["status"], answer["findings"]) == (1, "wrong", [])
    assert "differ" in answer["notes"][0]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["V=2", "--counters"], "cannot read counters"),
        (["W=2"], "unknown parameter"),
        (["V=2", "--against", "b=5"], "b"),
    ],
)
def test_bad_input_gets_one_message(cli, script, arguments, words):
    ran = cli("diagnose", script, "--device=cpu", *arguments)
    assert (ran.status, ran.out) == (2, "")
    assert words in ran.err


def test_a_sweep_keeps_evidence_and_a_resumed_one_adds_none(cli, script, tmp_path):
    out = tmp_path / "run.jsonl"
    for _ in range(2):
        cli("sweep", script, "--device=cpu", "--diagnose", "--out", out)
        assert len(side_path(out, "evidence").read_text().splitlines()) == 2
    assert set(labkit.load(out).evidence) == {(2, 64), (2, 4096)}
    assert "--out" in cli("sweep", script, "--diagnose").err


def test_the_next_call_finds_the_worker_and_an_idle_one_ends(
    monkeypatch, workers_of, wait_until_gone
):
    others = workers_of()
    labkit.diagnose("sincos", {"size": 16, "loops": 0}, device="cpu")
    own = [each for each in workers_of() if each not in others]
    monkeypatch.setattr(standing_by, "IDLE_S", 2)
    labkit.diagnose("sincos", {"size": 16, "loops": 1}, device="cpu")
    assert own
    assert [each for each in workers_of() if each not in others] == own
    wait_until_gone(own)


@without_a_gpu
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("double_literals", "double_precision"),
        ("remainders", "slow_instructions"),
        ("indexed_array", "local_memory"),
        ("numba_floor_division", "slow_instructions"),
        ("triton_double_exponential", "double_precision"),
    ],
)
@pytest.mark.slow
def test_the_compiler_alone_names_suspects_and_their_lines(toolkit, name, cause):
    from tests.diagnosis.pairs import pairs

    mine = pairs()[name].make()
    found = labkit.diagnose(mine, {"SLOW": 1})
    first = found.findings[0]
    assert (first.cause, first.cost) == (cause, None)
    assert "fault" in mine.files()[first.file].split("\n")[first.line - 1]
    assert "it was only compiled" in str(found)
    assert labkit.diagnose(mine, {"SLOW": 0}).findings == []


@without_a_gpu
def test_a_kernel_that_does_not_compile_says_so(toolkit):
    source = "__global__ void k(float *a) { static_assert(N < 2); }"
    mine = labkit.kernel(source, {"a": np.zeros(1, "f")}, {"N": [1, 2]}, block=1, grid=1)
    found = labkit.diagnose(mine, {"N": 2})
    assert (found.trial.status, found.findings) == ("compile_error", [])
    assert "static assertion" in str(found)


def test_evidence_survives_an_export_a_newer_key_and_a_torn_line(tmp_path):
    results, path = labkit.recorded("custom-why-sums"), tmp_path / "copy.jsonl"
    labkit.export(results, path)
    side = side_path(path, "evidence")
    assert side.read_bytes() == gzip.decompress(
        side_path(shipped()["custom-why-sums"], "evidence").read_bytes()
    )
    side.write_text(side.read_text().replace('"runs"', '"later":1,"runs"') + '{"config":')
    with pytest.warns(UserWarning, match="cut off"):
        again = labkit.load(path)
    assert asdict(again.evidence[(0,)]) == asdict(results.evidence[(0,)])


def test_results_without_evidence_say_so():
    found = labkit.diagnose(labkit.recorded("sincos-sizes"), {"size": 448, "kernel": "tuned"})
    assert "none was kept of this trial" in str(found)


def test_a_users_source_stays_text_in_a_notebook_and_a_report(tmp_path):
    results = labkit.load(shipped()["custom-why-sums"])
    for key, evidence in results.evidence.items():
        lines = ['"</code><script>alert(1)</script>" <img src=x>'] * 14
        results.evidence[key] = replace(evidence, listings=[Listing("kernel.cu", 1, lines)])
    labkit.report(results, path := tmp_path / "report.html")
    for page in (labkit.diagnose(results, {"MENDED": 0})._repr_html_(), path.read_text()):
        assert "Line 6 loads with a stride of 256 floats" in page
        assert "&lt;script&gt;alert" in page
        assert not re.search(r"<script>alert|<img src=x", page)
