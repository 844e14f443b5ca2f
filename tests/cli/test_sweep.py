import json
from dataclasses import replace

import numpy as np
import pytest

import labkit
from labkit.commands.sweep_summary import Summary
from labkit.experiment import Results


@pytest.mark.parametrize(("size", "count"), [(64, 3731), (128, 6720), (320, 45426)])
def test_a_dry_run_counts_the_talks_space(cli, size, count):
    run = cli("sweep", "sincos", f"size={size}", "loops=1", "--dry-run", "--json")
    assert (run.status, json.loads(run.out)["configurations"]) == (0, count)


@pytest.mark.slow
def test_a_sweep_prints_its_fastest_and_why_a_metric_is_missing(cli):
    run = cli("sweep", "sincos", "size=32", "--limit=2", "--device=cpu")
    assert run.status == 0
    assert "2 trials: 2 ok." in run.out
    assert "sm_efficiency is missing: a CPU has no" in run.out


@pytest.mark.slow
def test_a_resumed_sweep_counts_the_earlier_trials_once(cli, tmp_path):
    out = tmp_path / "run.jsonl"
    for limit, total in [(2, 2), (5, 5), (3, 5)]:
        run = cli("sweep", "sincos", "size=32", f"--limit={limit}", f"--out={out}", "--json")
        assert json.loads(run.out)["statuses"] == {"ok": total}
        assert len(labkit.load(out).frame.drop_duplicates(["bx", "by", "bz", "gy", "gz"])) == total


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_the_summary_agrees_with_the_whole_table(capsys, seed):
    recorded, random = labkit.recorded("sincos-one-loop"), np.random.default_rng(seed)
    results, summary = Results(recorded.header), Summary()
    for position in random.choice(len(recorded), 60, replace=False):
        trial = recorded.trial(position)
        if (status := random.choice(["ok", "ok", "wrong", "timeout"]).item()) != "ok":
            trial = replace(trial, status=status, metrics={}, message=f"trial {position}")
        results.append(trial)
        summary.add(trial)
    summary.show(recorded.header)
    lines, frame = capsys.readouterr().out.splitlines(), results.frame
    assert summary.statuses == frame["status"].value_counts().to_dict()
    failures = frame[frame["status"] != "ok"].drop_duplicates("status")
    assert [line.rpartition(": ")[2] for line in lines[1:3]] == list(failures["message"])
    varied = [name for name in recorded.header.parameters if frame[name].nunique() > 1]
    table = [line.split()[: len(varied)] for line in [lines[4], *lines[6:]]]
    assert table == [varied, *frame.nsmallest(5, "time")[varied].astype(str).to_numpy().tolist()]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["sinkos"], "Did you mean 'sincos'?"),
        (["sincos", "sise=64"], "unknown parameter 'sise'. Did you mean 'size'?"),
        (["sincos", "size"], "is not NAME=VALUE"),
        (["sincos", "size=big"], "size=big is not allowed"),
        (["sincos", "size=100"], "the space is empty"),
        (["sincos", "bx=64", "by=32"], "2,048 threads, and the most is 1024"),
        (["sincos", "size=20000"], "GB of memory"),
        (["sincos", "--device=cuda:99"], "no device matches 'cuda:99'"),
        (["sincos", "--limit=0"], "at least 1"),
        (["sincos", "--device=cpu", "--counters"], "a CPU has no"),
        (["sincos", "--device=cpu", "--out=no/such/folder/run.jsonl"], "cannot write"),
        (["sincos", "--device=cpu", "--out=notes.txt"], "line 1 is not JSON"),
    ],
)
@pytest.mark.slow
def test_bad_input_gets_one_message_that_names_the_cause(
    cli, tmp_path, monkeypatch, arguments, words
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("mine\n")
    run = cli("sweep", *arguments, "--json")
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
    assert words in run.err
    assert (tmp_path / "notes.txt").read_text() == "mine\n"


def test_escape_codes_in_a_file_do_not_reach_the_terminal(cli, tmp_path):
    (log := tmp_path / "log.csv").write_text("mode,time_ms\n\x1b[2Ja; b,1\nplain,2\n")
    runs = [cli("tune", log), cli("explain", log), cli("explain", log, "mode=other")]
    assert "\x1b" not in "".join(run.out + run.err for run in runs)
    assert "'mode=\\x1b[2Ja; b'" in runs[0].out
