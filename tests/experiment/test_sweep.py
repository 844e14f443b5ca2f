import gc
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import pytest

import labkit
from labkit.api.sweeping import run_sweep
from labkit.commands.sweep_summary import Summary
from labkit.experiment import TrialStore
from labkit.folders import DATA

COUNT = 15_000


def swept(keep, on_trial):
    """The table of a long sweep, and the bytes that the sweep left allocated."""
    recorded = labkit.load(DATA / "sincos-sizes.jsonl.gz")
    trial = recorded.trial(0)
    configurations = pd.DataFrame({**trial.config, "gx": range(1, COUNT + 1)})

    def measure(config, timeline):
        metrics = {name: value + config["gx"] for name, value in trial.metrics.items()}
        return replace(trial, config=config, metrics=metrics, timeline=None)

    store = TrialStore(SimpleNamespace(header=recorded.header, measure=measure), keep=keep)
    tracemalloc.start()
    run_sweep(store, configurations, None, 0, on_trial)
    frame = store.results.frame
    gc.collect()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return frame, kept


@pytest.mark.slow
def test_a_long_sweep_keeps_little_more_than_its_table():
    frame, kept = swept(True, lambda _: None)
    assert len(frame) == COUNT
    assert kept < 8 * frame.size + 300 * COUNT  # the rest is the set of what has been measured


@pytest.mark.slow
def test_the_commands_sweep_keeps_nothing_for_each_trial():
    summary = Summary()
    _, kept = swept(False, summary.add)
    assert len(summary) == COUNT
    assert kept < 16 * COUNT  # less than any object
