"""A sample of the planted faults. `plant.py` runs them all."""

import shutil

import pytest

from tests.mutation.plant import mutated, verdicts

pytestmark = pytest.mark.slow


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="needs Oclgrind")
@pytest.mark.parametrize("name", ["reduction", "product"])
def test_no_mutant_can_win_and_no_twin_is_blamed(name):
    found = verdicts("opencl", name, seed=1, most=4)
    assert [bool(stopped) for _, _, stopped in found] == [kind != "twin" for kind, _, _ in found]


@pytest.mark.parametrize("language", ["cuda", "numba"])
def test_the_mutants_compile_for_a_gpu(language, toolkit):
    frame = mutated(language, "histogram", 0).compile("H100", limit=3)
    assert list(frame["status"]) == ["ok"] * 3
