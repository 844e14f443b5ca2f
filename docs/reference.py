"""Writes reference.md, beside this file, from the docstrings of every public name."""

import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import labkit
from labkit.released import RENAMED

PAGE = Path(__file__).with_suffix(".md")
_OPENING = """# Reference

These are all of labkit's public names, which keep working from release to release. Any other name
may change. `make docs` writes this page from the docstrings.
"""


def public_names() -> dict[str, list[str]]:
    """Each module that has an `__all__`, the lab's before the workloads'."""
    root = Path(labkit.__file__).parent
    modules = [
        ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__")
        for path in root.rglob("*.py")
        if re.search(r"^__all__", path.read_text(encoding="utf-8"), re.MULTILINE)
    ]
    return {
        name: [n for n in importlib.import_module(name).__all__ if n not in RENAMED.get(name, ())]
        for name in sorted(modules)
    }


def own_docstring(value: Any) -> str:
    """Without the one that a dataclass makes up, or a plain value has from its type."""
    described = inspect.isfunction(value) or inspect.isclass(value)
    text = value.__doc__ if described or isinstance(value, property | cached_property) else ""
    made_up = inspect.isclass(value) and (text or "").startswith(f"{value.__name__}(")
    return "" if made_up else inspect.cleandoc(text or "")


def _call(name: str, function: Any) -> str:
    try:
        signature = inspect.signature(function)
    except ValueError:  # an exception's
        return name
    parameters = [
        each.replace(annotation=each.empty)
        for each in signature.parameters.values()
        if each.name != "self"
    ]
    text = str(inspect.Signature(parameters))
    return name + re.sub(r"=(<[^>]*>+|\w+\([^)]*\))", "=…", text)


def _members(kind: type) -> dict[str, Any]:
    """Its own, and those of any base of labkit's that has no entry to itself."""
    public = [getattr(labkit, name) for name in labkit.__all__]
    bases = [b for b in kind.__mro__[1:] if b.__module__.startswith("labkit") and b not in public]
    return {key: each for owner in (*bases[::-1], kind) for key, each in vars(owner).items()}


def _entry(name: str, value: Any) -> Iterator[str]:
    yield f"### {name}"
    if inspect.isfunction(value) or inspect.isclass(value):
        yield textwrap.fill(
            _call(name, value), 100, initial_indent=" " * 4, subsequent_indent=" " * 8
        )
    yield own_docstring(value)
    members = []
    for key, member in _members(value).items() if inspect.isclass(value) else ():
        member = getattr(member, "__func__", member)
        shown = inspect.isfunction(member) or isinstance(member, property | cached_property)
        if shown and key[0] != "_" and not any(key in old for old in RENAMED.values()):
            head = _call(key, getattr(value, key)) if inspect.isfunction(member) else key
            words = " ".join(own_docstring(member).split())
            members.append(f"- `{head}`{': ' * bool(words)}{words}")
    yield "\n".join(members)


def page() -> str:
    blocks, homes = [_OPENING.strip()], dict[int, str]()
    for module, names in public_names().items():
        loaded = importlib.import_module(module)
        blocks += [f"## {module}", inspect.cleandoc(loaded.__doc__ or "")]
        values = []
        for name in names:
            value = getattr(loaded, name)
            if not (inspect.isfunction(value) or inspect.isclass(value)):
                values.append(f"`{name}`")
            elif homes.setdefault(id(value), module) == module:
                blocks += _entry(name, value)
            else:
                values.append(f"`{name}` (see {homes[id(value)]})")
        blocks += [f"The module also has {', '.join(values)}."] * bool(values)
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
