"""Which parameters set the problem, rather than the way that it is solved."""

from collections.abc import Iterable

USUAL_SIZES = (
    "n",
    "size",
    "problem_size",
    "input_size",
    "data_size",
    "array_size",
    "matrix_size",
    "length",
    "seq_len",
    "elements",
    "n_elements",
    "num_elements",
    "numel",
    "nx",
    "ny",
    "nz",
)
_BESIDE_N = ("m", "k")  # a matrix product's other sides; alone, they might be anything


def usual_sizes(names: Iterable[str]) -> list[str]:
    """Those of `names` that usually mean a problem's size, in any case and punctuation."""
    spellings = {name: _letters(name) for name in names}
    usual = {*map(_letters, USUAL_SIZES), *(_BESIDE_N if "n" in spellings.values() else ())}
    return [name for name, spelling in spellings.items() if spelling in usual]


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))
