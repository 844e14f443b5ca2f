import signal
from types import SimpleNamespace

import pytest

from labkit.commands import stopping
from labkit.commands.stopping import stop_on_signal
from labkit.parallel import Ranks


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_is_only_a_request_even_if_it_comes_twice(number, status):
    before = signal.getsignal(number)
    with stop_on_signal(Ranks()) as stop:
        assert not stop.asked()
        signal.raise_signal(number)
        signal.raise_signal(number)
        assert stop.asked()
    assert (stop.status, signal.getsignal(number)) == (status, before)


def test_a_later_ctrl_c_stops_at_once(monkeypatch):
    monkeypatch.setattr(stopping, "_ECHO_SECONDS", -1)
    with stop_on_signal(Ranks()):
        signal.raise_signal(signal.SIGTERM)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


def test_a_rank_stops_when_only_another_was_signalled():
    pair = SimpleNamespace(rank=0, size=2, allgather=lambda own: [own, signal.SIGTERM])
    with stop_on_signal(Ranks(pair)) as stop:
        assert stop.asked()
