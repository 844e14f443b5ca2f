import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit import LabError, tasks
from labkit.tasks.synthetic import stepped_program

MODES = ("reads", "writes", "contributes")
accesses = st.dictionaries(st.integers(0, 3), st.sampled_from(MODES), max_size=3)


def ancestors(graph):
    found = {}

    def of(node):
        if node not in found:
            found[node] = {a for b in graph.awaited(node).tolist() for a in {b} | of(b)}
        return found[node]

    return [{node for node in of(task) if node < len(graph)} for task in range(len(graph))]


@given(st.lists(st.tuples(accesses, st.integers(1, 7)), max_size=12))
def test_tasks_are_ordered_exactly_where_their_accesses_conflict(rows):
    program, calls = tasks.Program(["work"]), []
    handles = program.handles(4)
    for touched, length in rows:
        lists = {m: [handles[h] for h, mode in touched.items() if mode == m] for m in MODES}
        program.submit("work", np.arange(length), **lists)
        calls += [touched] * length

    expected = []
    for task, own in enumerate(calls):
        conflicting = {
            earlier
            for earlier, other in enumerate(calls[:task])
            if any(own[h] == "writes" or own[h] != other[h] for h in own.keys() & other.keys())
        }
        expected.append(conflicting.union(*(expected[earlier] for earlier in conflicting)))
    assert ancestors(program.graph()) == expected


def test_a_batch_ends_with_its_row_and_takes_its_highest_priority():
    program = tasks.Program(["small", "large"])
    program.submit("small", np.arange(2)[:, None], np.arange(5), priority=np.arange(5))
    program.submit("large", np.arange(3))
    graph = program.graph({"small": 2})
    assert np.diff(graph.first_call).tolist() == [2, 2, 1, 2, 2, 1, 1, 1, 1]
    assert graph.priority.tolist() == [1, 3, 4, 1, 3, 4, 0, 0, 0]
    assert graph.counts() == {"small": 6, "large": 3}
    assert np.diff(program.graph(lambda row: row - 1).first_call).tolist() == [4, 1, 4, 1, 2, 1]


def test_interleaved_rows_run_in_turn():
    program = tasks.Program(["step", "pause"])
    program.submit("step", np.arange(5)[:, None], np.arange(2))
    program.submit("pause", np.array([[8], [9]]))
    program.interleave(2)
    graph = program.graph(2)
    assert graph.calls[graph.first_call[:-1], 1].tolist() == [0, 1, 8, 2, 3, 9, 4]


def test_edges_grow_with_the_tasks_and_not_with_their_square():
    graph = stepped_program(10, 1000).graph()
    assert len(graph.predecessors) == 2 * 9 * 1000


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda p: p.submit("wrok"), "Did you mean 'work'"),
        (lambda p: p.submit("work", 1, 2, 3, 4), "up to 3 whole numbers"),
        (lambda p: p.submit("work", 0.5), "whole numbers"),
        (lambda p: p.submit("work", 2**31), "whole numbers"),
        (lambda p: p.submit("work", reads=[0]), "handle 0"),
        (lambda p: p.submit("work", np.arange(10**5)[:, None], np.arange(10**5)), "at most"),
        (lambda p: p.submit("work") or p.graph(0), "at least 1 call"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(LabError, match=message):
        mistake(tasks.Program(["work"]))


def test_the_automatic_batch_grows_with_the_overhead():
    def size(task_seconds):
        return tasks.automatic_batch(64, 1e-5, task_seconds, workers=8)

    assert size(0) == 1
    assert size(1e-6) == 8  # one task for each worker
    assert size(1e-2) == 64
