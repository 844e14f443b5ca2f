import threading
import time
from types import SimpleNamespace

import pytest

from labkit.experiment.cluster import roster


class SlowCluster:
    """A client and a clock. A worker offers its name at its second, and a wait takes a second."""

    scheduler = SimpleNamespace(address="nowhere")

    def __init__(self, answers_at):
        self.now, self._answers_at = 0, answers_at
        self._due = {name: threading.Event() for name in answers_at}
        self.roster = roster.Roster(self, None, ())

    def nthreads(self, callback_timeout):
        return dict.fromkeys(self._answers_at, 1)

    def run(self, *_, workers, callback_timeout):
        (name,) = workers
        self._due[name].wait()
        if self._answers_at[name] > callback_timeout:
            raise TimeoutError
        return {name: [name]}

    def monotonic(self):
        return self.now

    def sleep(self, _):
        self.now += 1
        for name, second in self._answers_at.items():
            if min(second, 30) <= self.now:
                self._due[name].set()
                while name not in (*self.roster.offers(), *self.roster.refusals()):
                    time.sleep(0.001)


@pytest.mark.parametrize(
    ("cpu", "gpu", "heard", "ended"),
    [
        (1, 2, ["cpu", "gpu"], 2),
        (12, 13, ["cpu", "gpu"], 13),
        (1, 29, ["cpu", "gpu"], 29),
        (1, 99, ["cpu"], 30),
    ],
)
def test_a_model_is_chosen_only_once_all_have_answered_or_are_taken_for_lost(
    monkeypatch, cpu, gpu, heard, ended
):
    cluster = SlowCluster({"cpu": cpu, "gpu": gpu})
    monkeypatch.setattr(roster, "time", cluster)
    assert (cluster.roster.first_offers(lambda: None), cluster.now) == (heard, ended)
    assert set(cluster.roster.refusals()) == {"cpu", "gpu"} - set(heard)
