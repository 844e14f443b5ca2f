"""Winners as Python. A user's text is only ever written as a literal."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from labkit.analysis.production.nearest import nearest
from labkit.experiment import Config

MARK = "Tuned configurations, written by labkit."
_TRITON_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg")


def python_module(winners: Sequence[Mapping[str, Any]], compromise: Config | None) -> str:
    lines = "".join(f"    {winner!r},\n" for winner in winners)
    return f'''"""{MARK}"""

from __future__ import annotations

WINNERS = [
{lines}]
# The one configuration whose worst loss is least, or None.
COMPROMISE = {compromise!r}


def lookup(sizes: dict | None = None, device: str | None = None) -> dict:
    """The winner at the nearest size that was tuned. Name the device if there are several."""
    return nearest(WINNERS, sizes or {{}}, device)


{inspect.getsource(nearest)}'''


def triton_configs(configs: Sequence[Config]) -> str:
    lines = "".join(f"    {line},\n" for line in dict.fromkeys(map(_triton_config, configs)))
    return f'''"""{MARK} Pass CONFIGS to triton.autotune."""

import triton

CONFIGS = [
{lines}]
'''


def _triton_config(config: Config) -> str:
    constants = {name: value for name, value in config.items() if name not in _TRITON_OPTIONS}
    # A log spells an option that was left unset as a word, such as None.
    options = {n: config[n] for n in _TRITON_OPTIONS if isinstance(config.get(n), int | float)}
    arguments = [repr(constants), *(f"{name}={int(value)}" for name, value in options.items())]
    return f"triton.Config({', '.join(arguments)})"
