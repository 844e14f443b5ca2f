"""Compiling a kernel's configurations for a card that need not be here."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pandas as pd

from labkit.devices import host
from labkit.devices.cards import ANY_CARD, capability_of
from labkit.devices.recipes.cuda_c import CudaRecipe
from labkit.devices.recipes.recipe import PtxRecipe
from labkit.errors import CompileError, LabError
from labkit.experiment import Config, Experiment, Selection
from labkit.experiment.sweep import check_limit, each_config, in_sweep_order


def compiled(
    experiment: Experiment, card: str, selection: Selection | None, limit: int | None
) -> pd.DataFrame:
    check_limit(limit, 0)
    capability = capability_of(card)
    configurations = experiment.space(ANY_CARD).configurations(selection)
    configs = list(each_config(in_sweep_order(configurations, [], limit, 0).sort_index()))
    if not isinstance(first := experiment.recipe(configs[0]), PtxRecipe):
        raise LabError("only your own CUDA C++, Numba or Triton kernel can be compiled for a card.")

    def row(config: Config) -> dict[str, Any]:
        recipe: Any = experiment.recipe(config)
        try:
            return {**config, "status": "ok", **vars(recipe.resources(capability)), "message": ""}
        except CompileError as error:
            return {**config, "status": "compile_error", "message": str(error)}

    # NVRTC lets go of Python's lock. The other compilers are written in Python.
    with ThreadPoolExecutor(host.cores() if isinstance(first, CudaRecipe) else 1) as pool:
        rows = list(pool.map(row, configs))
    columns = [*configs[0], "status", "registers", "spill_bytes", "shared_bytes", "message"]
    return pd.DataFrame(rows, columns=columns)
