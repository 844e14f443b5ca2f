"""What a program can rely on of a name or a command, as plain data.

To pin a new release, run this in its checkout: `python surface.py FOLDER NAME ...`. It writes the
given dotted names, every `__all__`, the commands and the manual's examples into the folder.
"""

import inspect
import json
import pkgutil
import re
import subprocess
import sys
from pathlib import Path


def arguments(function):
    """Each as `name`, `name=default` or `name=…`, with `*` before those that need a keyword."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    spelled = []
    for each in parameters:
        if each.kind == each.KEYWORD_ONLY and not any(s.startswith("*") for s in spelled):
            spelled.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        plain = isinstance(each.default, int | float | str | None)
        default = "" if each.default is each.empty else f"={each.default!r}" if plain else "=…"
        spelled.append(f"{stars}{each.name}{default}")
    return spelled


def members(kind):
    """A class's public methods with their arguments, and its attributes."""
    found = {}
    for base in kind.__mro__:
        if base.__module__.startswith("labkit"):
            assigned = re.findall(r"self\.([a-z]\w*)", inspect.getsource(base))
            for name in (*vars(base), *vars(base).get("__annotations__", ()), *assigned):
                if not name.startswith("_"):
                    member = getattr(kind, name, None)
                    found[name] = arguments(member) if callable(member) else None
    return dict(sorted(found.items()))


def describe(name):
    value = pkgutil.resolve_name(name)
    if inspect.isclass(value):
        return {"arguments": arguments(value), "members": members(value)}
    return {"arguments": arguments(value)} if inspect.isroutine(value) else {}


def flags(help_text):
    options = help_text.partition("\nOptions:")[2].partition("\nCommands:")[0]
    rows = re.findall(r"^  (--\S+)(?: / (--\S+))?", options, re.MULTILINE)
    return [flag for row in rows for flag in row if flag]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def _help(*command):
    run = [sys.executable, "-m", "labkit", *command, "--help"]
    return subprocess.run(run, capture_output=True, text=True, check=True).stdout


def _pin(folder, names):
    for path in Path("labkit").rglob("*.py"):
        if re.search(r"^__all__", path.read_text(), re.MULTILINE):
            module = ".".join(path.with_suffix("").parts).removesuffix(".__init__")
            names += [f"{module}.{name}" for name in pkgutil.resolve_name(module).__all__]
    commands = re.findall(r"^  (\w+) ", _help().partition("Commands:")[2], re.MULTILINE)
    pages = [Path("README.md"), *sorted(Path("docs").glob("*.md"))]
    pinned = {
        "names": {name: describe(name) for name in sorted(set(names))},
        "commands": {"": flags(_help())} | {name: flags(_help(name)) for name in commands},
        "examples": {page.name: "\n".join(examples(page)) for page in pages if examples(page)},
    }
    for kind, entries in pinned.items():
        lines = (
            f"{json.dumps(k)}: {json.dumps(v, ensure_ascii=False)}" for k, v in entries.items()
        )
        (folder / f"{kind}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    _pin(Path(sys.argv[1]), sys.argv[2:])
