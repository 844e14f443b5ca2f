"""Plants faults in sound kernels, and counts those that could win.

    python -m tests.mutation.plant opencl        # on the CPU, with Oclgrind
    python -m tests.mutation.plant cuda numba    # on an NVIDIA GPU

A kernel's mutants share one worker, in a seeded order, with the sound twin measured after each.
"""

import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from itertools import product
from multiprocessing import get_context

import numpy as np

import labkit
from labkit.experiment import LiveRunner, Settings
from tests.mutation.dialects import c_source, numba_maker
from tests.mutation.kernels import KERNELS

SECONDS = 10


def mutated(language, name, seed):
    """The experiment, in which M=0 is the sound twin."""
    sound, random = KERNELS[name], np.random.default_rng([seed, *name.encode()])
    block = sound.block or int(random.choice([128, 256]))
    x, right, n, blocks = sound.problem(random, block)
    assert all(sound.body.count(old) == 1 for _, old, _ in sound.faults)
    bodies = [sound.body, *(sound.body.replace(old, new) for _, old, new in sound.faults)]
    return labkit.kernel(
        numba_maker(sound, bodies) if language == "numba" else c_source(language, sound, bodies),
        {"x": x, "y": np.zeros(len(right), sound.dtype), "n": n},
        {"M": range(len(bodies)), "B": block},
        block="B",
        grid=blocks,
        reference={"y": right},
        outputs=[] if sound.accumulates else ["y"],
    )


def verdicts(language, name, seed=0, most=None):
    """For each mutant and each run of its twin: its kind, its text, and what stopped it, if any."""
    experiment, faults = mutated(language, name, seed), KERNELS[name].faults
    twin, found = {each.name: each.allowed[0] for each in experiment.parameters}, []
    order = np.random.default_rng(seed).permutation(len(faults))[:most].tolist()
    device = "cpu" if language == "opencl" else "cuda"
    with closing(LiveRunner(experiment, device, Settings(trace=False))) as runner:
        for place in order:
            config, (kind, *change) = twin | {"M": place + 1}, faults[place]
            trial, stage = runner.measure(config), "its trial"
            if trial.status == "ok":
                trial, stage = runner.vet(config, SECONDS), "vetting"
            assert trial.status in ("ok", "wrong", "crashed"), trial
            found.append((kind, change, None if trial.status == "ok" else stage))
            after = runner.measure(twin)
            found.append(("twin", [], None if after.status == "ok" else after.message))
        vetted = runner.vet(twin, SECONDS)
        assert "did not finish" not in vetted.method.get("vetted", ""), vetted
        found.append(("twin", [], None if vetted.status == "ok" else vetted.message))
    return found


def _apart(language, name):
    with tempfile.TemporaryDirectory() as locks:  # nothing here is timed
        os.environ["LABKIT_LOCKS"] = locks
        return verdicts(language, name)


if __name__ == "__main__":
    jobs = list(product(sys.argv[1:], KERNELS))
    tally = {language: Counter() for language in sys.argv[1:]}
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for (language, name), found in zip(
            jobs, pool.map(_apart, *zip(*jobs, strict=True)), strict=True
        ):
            for kind, change, stopped in found:
                if kind == "twin":
                    outcome = "twin blamed" if stopped else "twin ok"
                else:
                    outcome = f"stopped by {stopped}" if stopped else "escaped"
                tally[language][outcome] += 1
                if outcome in ("escaped", "twin blamed"):
                    print(language, name, outcome, kind, change, stopped or "")
    for language, counts in tally.items():
        print(language, dict(counts))
