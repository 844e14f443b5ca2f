import numpy as np

import labkit
from labkit.workloads.particles import plummer
from labkit.workloads.tree import anatomy
from labkit.workloads.tree import figures as draw


def test_a_walk_draws_a_square_and_a_dot_for_each_multipole(cpu):
    tree = anatomy(plummer(200).position * [1, 1, 0], leaf=2, device=cpu)
    far = tree.walk(7).query("action == 'multipole'")
    traces = {trace.name: trace for trace in draw.walk(tree, 7).data}
    np.testing.assert_allclose(traces["centres of mass"].x, far.x, atol=1e-5)
    corners = np.reshape(traces["taken whole"].x, (-1, 6))
    np.testing.assert_allclose(corners[:, 1] - corners[:, 0], far.edge, rtol=1e-3)
    assert len(draw.cells(tree).data[0].x) == 6 * len(tree.nodes)


def test_the_recorded_sweep_draws_its_own_figures():
    sweep = labkit.recorded("tree-gpu").select({"leaf": 32, "group": 128})
    angles = sweep.select({"n": 2**20, "order": "monopole"})
    assert list(draw.accuracy(angles).data[1].y) == sorted(angles.frame["error_p99"])
    figure = draw.crossover(sweep.select({"theta": 0.7, "order": "quadrupole"}))
    direct, tree, _ = figure.data
    assert f"N = {tree.x[np.argmax(tree.y < direct.y)]:,}" in figure.layout.title.text
