"""The Python that opens a panel on a given view."""

from collections.abc import Mapping
from typing import Any

from labkit.experiment import Experiment
from labkit.experiment.parameter import several
from labkit.ui.panel.view import View


def python_of(view: View, names: Mapping[int, str]) -> str:
    """`names` has the user's variables by the id of their values, for kernels and results."""
    viewpoint, options = view.sheet.viewpoint, dict(view.source.arguments)
    given = {n: several(v) for n, v in view.source.selection.items() if n in view.config}
    parameters = {name: values for name, values in given.items() if values[1:]}
    parameters |= {name: view.config[name] for name in viewpoint.kept}
    at = {name: value for name, value in view.config.items() if name not in viewpoint.kept}
    options |= {"x": viewpoint.x, "y": viewpoint.y, "metrics": list(viewpoint.metrics)}
    options |= {"fold": viewpoint.fold, "at": at}
    arguments = [_spelled(options.pop("what"), names), repr(parameters)]
    if not isinstance(options.get("cluster", ""), str):
        arguments.append(f"cluster={names.get(id(options.pop('cluster')), 'client')}")
    arguments += [f"{name}={value!r}" for name, value in options.items()]
    return "".join(["labkit.panel(\n", *(f"    {each},\n" for each in arguments), ")"])


def _spelled(what: Any, names: Mapping[int, str]) -> str:
    if isinstance(what, str):
        return repr(what)
    return names.get(id(what), "experiment" if isinstance(what, Experiment) else "results")
