"""The kernel hash follows the code that is compiled, and nothing else."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit.experiment import experiment as module
from labkit.experiment.fingerprint import code_digest
from labkit.experiment.registry import find_experiment
from tests.release.store import SCALE, OwnExperiment, own_kernel

WORDS = ["int", "a", "=", "b", "+", "+", "c", ";", "f", "(", '"// x"', ",", "'\"'", ")", ";"]
GAPS = st.sampled_from([" ", "\n", "\t\n ", " /* it's\n */ ", ' // "\n', '\n#line 9 "a.h"\n'])


@given(st.lists(GAPS, min_size=len(WORDS), max_size=len(WORDS)))
def test_comments_and_layout_do_not_count(gaps):
    spaced = "".join(word + gap for word, gap in zip(WORDS, gaps, strict=True))
    assert code_digest("other.cu", spaced) == code_digest("a.cl", " ".join(WORDS))


@pytest.mark.parametrize(
    ("file", "one", "other"),
    [
        ("a.cl", "a + +b", "a ++b"),
        ("a.cl", 'printf("a // b")', 'printf("a // c")'),
        ("a.cl", 'asm("a  b")', 'asm("a b")'),
        ("a.cl", "#define A 1\nx", "#define A 1 x"),
        ("a.cl", "#define F(x) x", "#define F (x) x"),
        ("a.cl", "// a \\\nb", "// a\nb"),
        ("a.cu", "int n = 1'000; /* ' */ a", "int n = 1'000; /* ' */ b"),
        ("a.py", "x = 1", "x = 1.0"),
        ("a.py", "from math import sin", "from numpy import sin"),
        ("a.py", "if a:\n  b\n  c", "if a:\n  b\nc"),
    ],
)
def test_what_a_compiler_tells_apart_counts(file, one, other):
    assert code_digest(file, one) != code_digest(file, other)


def test_docstrings_and_labkits_own_paths_do_not_count_in_python():
    one = '"""Words."""\nfrom labkit.a import f\ndef g(x):\n    "More."\n    return f(x)  # why'
    assert code_digest("a.py", one) == code_digest("b.py", "def g(x):\n  return f(\n  x)")


@pytest.mark.parametrize("name", ["sincos", "nbody", "tree", "sph", "tsunami", "lu-gpu"])
def test_the_prelude_counts(name, monkeypatch):
    experiment, prelude = find_experiment(name), module.kernel_source("prelude.h")
    before = experiment.kernel_hash()
    monkeypatch.setattr(module, "kernel_source", lambda _: f"// Words.\n{prelude}")
    assert experiment.kernel_hash() == before
    monkeypatch.setattr(module, "kernel_source", lambda _: f"{prelude}#define float double")
    assert not experiment.has_kernel(before, experiment.sources())


def test_a_renamed_file_is_the_same_kernel_and_an_edited_one_is_not(monkeypatch):
    experiment = OwnExperiment()
    before, (text,) = experiment.kernel_hash(), experiment.sources().values()
    monkeypatch.setattr(experiment, "sources", lambda: {"sum/plus.cl": text})
    assert experiment.kernel_hash() == before
    monkeypatch.setattr(experiment, "sources", lambda: {"add.cl": text.replace("+", "-")})
    assert experiment.kernel_hash() != before


@pytest.mark.slow
def test_a_comment_in_a_users_kernel_does_not_count():
    commented, changed = (
        own_kernel(SCALE.replace(a, b)) for a, b in (("Doubles", "2"), ("2", "3"))
    )
    assert commented.kernel_hash() == own_kernel().kernel_hash() != changed.kernel_hash()
