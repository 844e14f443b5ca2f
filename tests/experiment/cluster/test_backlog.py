from hypothesis import given
from hypothesis import strategies as st

from labkit.experiment.cluster.backlog import Backlog

EVENTS = st.tuples(st.sampled_from(["join", "leave", "take", "take"]), st.integers(0, 3))


@given(st.integers(0, 40), st.lists(EVENTS, max_size=60))
def test_each_configuration_is_taken_once_as_devices_come_and_go(count, events):
    backlog, present, taken = Backlog(), set(), []
    backlog.replace({"n": n} for n in range(count))
    for event, device in events:
        if device not in present:
            backlog.join(device, 1 + 3 * device)
            present.add(device)
        elif event == "leave":
            backlog.leave(device)
            present.remove(device)
        elif config := backlog.take(device):
            taken.append(config["n"])
    backlog.join("last", 2)
    while backlog:
        taken.append(backlog.take("last")["n"])
    assert sorted(taken) == list(range(count))
