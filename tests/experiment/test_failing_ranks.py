"""A trial over MPI ranks ends with the reason, whichever of them fail."""

import pytest

import labkit
from labkit.errors import CompileError, KernelFault, LaunchError
from labkit.experiment import Case, Experiment, Parameter, Space, Work
from labkit.parallel import world

pytest.importorskip("mpi4py")
pytestmark = [pytest.mark.slow, pytest.mark.timeout(240)]


def statuses(errors, failing):
    """Of a trial for each error, beside one in which no rank fails."""

    class Failing(Experiment):
        name = title = "failing"
        timeout_s = 40

        def space(self, device):
            return Space([Parameter("error", range(len(errors) + 1), range(len(errors) + 1), "")])

        def sources(self):
            return {}

        def ranks(self, config):
            return 2

        def prepare(self, workbench, config):
            if config["error"] < len(errors) and world().rank in failing:
                raise errors[config["error"]]("no good")
            return Case(world().barrier, lambda: None, Work(), wall_clock=True)

    trials = labkit.sweep(Failing(), device="cpu", repeats=1).trials()
    *failed, sound = sorted(trials, key=lambda trial: trial.config["error"])
    assert sound.status == "ok"
    assert all("no good" in trial.message for trial in failed)
    return [trial.status for trial in failed]


@pytest.mark.parametrize(
    ("error", "rank", "status"), [(CompileError, 1, "crashed"), (KernelFault, 0, "invalid")]
)
def test_a_rank_that_fails_alone_does_not_leave_the_others_waiting(error, rank, status):
    assert statuses([error], {rank}) == [status]


def test_an_error_on_all_ranks_has_the_status_that_it_has_on_one():
    found = statuses([CompileError, KernelFault, LaunchError], {0, 1})
    assert found == ["compile_error", "wrong", "invalid"]
