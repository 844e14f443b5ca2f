import gc
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import pandas as pd

import labkit
from labkit.experiment import Logbook
from labkit.experiment.sweep import Sweep
from labkit.folders import DATA


def test_a_long_sweep_keeps_little_more_than_its_table():
    recorded = labkit.load(DATA / "sincos-sizes.jsonl.gz")
    trial, count = recorded.trial(0), 15_000
    configurations = pd.DataFrame({**trial.config, "gx": range(1, count + 1)})

    def measure(config, timeline):
        metrics = {name: value + config["gx"] for name, value in trial.metrics.items()}
        return replace(trial, config=config, metrics=metrics, timeline=None)

    logbook = Logbook(SimpleNamespace(header=recorded.header, measure=measure))
    tracemalloc.start()
    assert sum(1 for _ in Sweep(logbook, configurations)) == count
    cells = logbook.results.frame.size
    gc.collect()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 8 * cells + 300 * count  # the rest is the set of what has been measured
