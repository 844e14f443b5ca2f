import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit.errors import LabError
from labkit.experiment import Constraint, Parameter, Space

values = st.lists(st.integers(1, 12), min_size=1, max_size=5, unique=True)


def space_of(a, b, c, most):
    return Space(
        [Parameter("a", a), Parameter("b", b), Parameter("c", c, follows=True)],
        [
            Constraint("the area is small", lambda area: area <= most),
            Constraint("c divides the area", lambda area, c: area % c == 0),
        ],
        {"area": lambda a, b: a * b},
    )


@given(values, values, values, st.integers(1, 100))
def test_a_space_is_the_product_less_what_breaks_a_rule(a, b, c, most):
    space, everything = space_of(a, b, c, most), list(itertools.product(a, b, c))
    valid = [(i, j, k) for i, j, k in everything if i * j <= most and i * j % k == 0]
    for row in everything:
        assert (space.violation(dict(zip("abc", row, strict=True))) is None) == (row in valid)
    if valid:
        assert list(space.configurations().itertuples(False, None)) == valid
        chosen = set(space.without_followers().configurations().itertuples(False, None))
        assert chosen == {(i, j) for i, j, _ in everything if i * j <= most}
    else:
        with pytest.raises(LabError, match=r"the space is empty.*breaks the rule"):
            space.configurations()


def test_a_follower_moves_to_the_nearest_value_that_is_valid():
    space = space_of([5, 6], [2], range(1, 13), 100)
    assert space.followed({"a": 5, "b": 2, "c": 6}) == {"a": 5, "b": 2, "c": 5}
    assert space.followed({"a": 5, "b": 2, "c": 6}, moved="c")["c"] == 6


def test_typed_values_find_their_parameters_own():
    space = Space([Parameter("n", range(100)), Parameter("kind", ("fast", 0.5, 2))])
    typed = {"n": [" 64", 64.0, "1e1"], "kind": ["FAST", "0.50", "2.0"]}
    assert space.parse(typed) == {"n": [64, 10], "kind": ["fast", 0.5, 2]}
    assert list(map(type, space.configurations({"n": 1})["kind"])) == [str, float, int]


def test_a_million_configurations_call_a_rule_once_for_each_distinct_case():
    calls = []
    space = Space(
        [Parameter(name, range(32)) for name in "abcd"],
        [Constraint("a differs from d", lambda a, d: calls.append(1) or a != d)],
    )
    assert len(space.configurations()) == 32**3 * 31
    assert len(calls) == 32**2


def test_a_space_past_the_limit_is_refused_before_it_is_listed():
    with pytest.raises(LabError, match="1,000,000,000,000 candidates at b"):
        Space([Parameter(name, range(10**6)) for name in "ab"]).configurations()


def test_a_huge_space_with_held_parameters_is_refused_before_it_is_listed(monkeypatch):
    monkeypatch.setattr("labkit.experiment.table.Table.extend", pytest.fail)
    held = [Parameter(f"held_{number}", (1,)) for number in range(50)]
    space = Space(
        [Parameter("a", range(4000)), Parameter("b", range(4000)), *held, Parameter("c", range(9))]
    )
    with pytest.raises(LabError, match="144,000,000 candidates at c"):
        space.configurations()
    with pytest.raises(LabError, match="1,000,000,000 candidates at a"):
        space.configurations({"a": range(10**9)})
