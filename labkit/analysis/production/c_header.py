"""Winners as a header for C99 and C++, whose lookup chooses as `nearest` does."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from labkit.analysis.production.python_code import MARK
from labkit.errors import LabError
from labkit.experiment import Config

_TEXT = "const char *"


def c_header(stem: str, winners: Sequence[Mapping[str, Any]], compromise: Config | None) -> str:
    """Its names begin with `stem`, so that a program may include several."""
    name = _identifier(stem if re.match("[A-Za-z]", stem) else f"tuned_{stem}")
    configs = [winner["config"] for winner in winners]
    fields, types = _fields(configs[0]), _types(configs)
    sizes = _fields(winners[0]["sizes"])
    words = {n: kind == _TEXT for n, kind in _types([w["sizes"] for w in winners]).items()}
    size_types = {n: _TEXT if words[n] else "double " for n in sizes}
    declared = [f"{_TEXT}device", *(size_types[n] + sizes[n] for n in sizes)]
    rows = (
        f"{{{', '.join([_text(w['device']), *_values(w['sizes'], size_types)])}, "
        f"{{{', '.join(_values(w['config'], types))}}}}},"
        for w in winners
    )
    steps = (
        f"if (strcmp({size}, row->{size})) continue;"
        if words[n]
        else f"distance *= {name}_ratio({size}, row->{size});"
        for n, size in sizes.items()
    )
    unnamed = "device &&" if len({w["device"] for w in winners}) == 1 else "!device ||"
    shared = ["return NULL;"]
    if compromise is not None:
        # What follows from the size, such as a grid, has no one value, and is left at zero.
        values = ", ".join(_values(compromise, types))
        shared = [f"static const {name}_config config = {{{values}}};", "return &config;"]
    return f"""/* {MARK} */
#ifndef {name.upper()}_TUNED_H
#define {name.upper()}_TUNED_H

#include <string.h>

typedef struct {{
    {_lines(1, (f"{types[n]}{fields[n]};" for n in fields))}
}} {name}_config;

static inline double {name}_ratio(double one, double other) {{
    one = one > 1e-9 ? one : 1e-9;
    other = other > 1e-9 ? other : 1e-9;
    return one > other ? one / other : other / one;
}}

/* The winner at the nearest size that was tuned, or NULL for a device that was not.
   Where there is only one device, its name may be NULL. */
static inline const {name}_config *{name}_lookup({", ".join(declared)}) {{
    static const struct winner {{ {"; ".join(declared)}; {name}_config config; }} winners[] = {{
        {_lines(2, rows)}
    }};
    const {name}_config *closest = NULL;
    double least = 0;
    for (const struct winner *row = winners; row < winners + {len(winners)}; row++) {{
        double distance = 1;
        {_lines(2, [f"if ({unnamed} strcmp(device, row->device)) continue;", *steps])}
        if (!closest || distance < least) {{
            closest = &row->config;
            least = distance;
        }}
    }}
    return closest;
}}

/* The one configuration whose worst loss is least, or NULL. */
static inline const {name}_config *{name}_compromise(void) {{
    {_lines(1, shared)}
}}

#endif
"""


def _lines(depth: int, lines: Iterable[str]) -> str:
    return f"\n{'    ' * depth}".join(lines)


def _identifier(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII)


def _fields(names: Iterable[str]) -> dict[str, str]:
    """The prefix keeps them clear of keywords, and of macros that the kernel is built with."""
    owners: dict[str, str] = {}
    for name in names:
        if (owner := owners.setdefault(field := f"p_{_identifier(name)}", name)) != name:
            raise LabError(f"{owner!r} and {name!r} would both be {field} in C. Rename one.")
    return {name: field for field, name in owners.items()}


def _types(configs: Sequence[Config]) -> dict[str, str]:
    def of(values: list[Any]) -> str:
        if any(isinstance(value, str) for value in values):
            return _TEXT
        return "long long " if all(isinstance(value, int) for value in values) else "double "

    return {name: of([config[name] for config in configs]) for name in configs[0]}


def _values(config: Config, types: Mapping[str, str]) -> list[str]:
    spell = {_TEXT: _text, "long long ": "{:d}".format, "double ": lambda v: repr(float(v))}
    return [spell[kind](config[name]) if name in config else "0" for name, kind in types.items()]


def _text(value: object) -> str:
    """Octal escapes end after three digits, where hexadecimal ones would swallow what follows."""
    escaped = re.sub(rb'[^ -~]|["\\?]', lambda byte: b"\\%03o" % ord(byte[0]), str(value).encode())
    return f'"{escaped.decode()}"'
