"""A user's C source: its files, the headers that they include, and what its words are."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from labkit.errors import LabError
from labkit.experiment.fingerprint import code_digest, combined, without_c_comments

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)
_SYSTEM_INCLUDE = re.compile(r"\s*#\s*include\s*<([^>]+)>\s*(?://.*)?")
_BRANCH = re.compile(r"\s*#\s*(?:else|elif|endif)\b(?:[^\\/]|//.*|/\*.*\*/)*")
_DIRECTIVE = re.compile(r"^[ \t]*#.*$", re.MULTILINE)
_NO_TYPE = r"(?!(?:return|case|else|sizeof|and|or|not)\b)"
_UNTUNED = re.compile(
    r"#\s*(?:ifndef|if\s*!\s*defined)[\s(]*kernel_tuner\b.*?#\s*(?:else|endif)", re.DOTALL
)
MOST_HEADERS = 5000


def read_source(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise LabError(f"cannot read {path}: {error}.") from error


class CSource:
    """Parts, as text or paths, that are compiled as one. Headers are read when they are needed."""

    def __init__(self, parts: Sequence[str | Path], folders: Sequence[Path]) -> None:
        for folder in folders:
            if not folder.is_dir():
                raise LabError(f"cannot include from {folder}, which is not a folder.")
        beside = [part.parent for part in parts if isinstance(part, Path)]
        self.folders = list(dict.fromkeys(folder.resolve() for folder in (*beside, *folders)))
        self.parts = [(p.name, read_source(p)) if isinstance(p, Path) else ("", p) for p in parts]
        self.text = "".join(text for _, text in self.parts)

    def files(self, suffix: str) -> dict[str, str]:
        """The parts by name. One that came as text is called kernel."""
        named: dict[str, str] = {}
        for number, (name, text) in enumerate(self.parts, 1):
            name = name or f"kernel{suffix}"
            named[f"{number}-{name}" if name in named else name] = text
        return named

    def headers(self) -> dict[str, str]:
        """Every file that an #include names and that lies in the user's folders, under any #if."""
        found: dict[Path, str] = {}
        waiting: list[tuple[str, list[Path]]] = [(self.text, [Path.cwd()])]
        while waiting and len(found) < MOST_HEADERS:
            text, beside = waiting.pop()
            for name in _INCLUDE.findall(text):
                places = (folder / name for folder in (*beside, *self.folders))
                for path in (place.resolve() for place in places if place.is_file()):
                    if path not in found:
                        found[path] = path.read_text(encoding="latin-1")  # any bytes will do
                        waiting.append((found[path], [path.parent]))
        named: dict[str, str] = {}
        for number, (path, text) in enumerate(found.items(), 1):
            named[f"{number}-{path.name}" if path.name in named else path.name] = text
        return named

    def headers_digest(self) -> str:
        return combined(code_digest("h.h", text) for text in self.headers().values())

    def with_macros(
        self, suffix: str, parameters: Mapping[str, str], defines: Mapping[str, str]
    ) -> str:
        """The whole text to compile. A system header does not see the parameters, since one that
        is called N or T would break its templates."""
        show, others = (
            [f"#define {k} {v}" for k, v in each.items()] for each in (parameters, defines)
        )
        lines = [*show, *others]
        for name, text in self.files(suffix).items():
            name, shifted = re.sub(r'["\\\n]', "_", name), False
            lines.append(f'#line 1 "{name}"')
            for following, line in enumerate(text.split("\n"), 2):
                found, mark = _SYSTEM_INCLUDE.fullmatch(line), f'#line {following} "{name}"'
                if found and not any((folder / found[1]).is_file() for folder in self.folders):
                    lines += [*(f"#undef {each}" for each in parameters), line, *show, mark]
                    shifted = True
                else:
                    # Under a false #if that mark is passed over, so each branch's end has another.
                    lines += [line, mark] if shifted and _BRANCH.fullmatch(line) else [line]
        return "\n".join([*lines, ""])


def untuned_defaults(texts: Sequence[str]) -> str:
    """What stands under `#ifndef kernel_tuner`, as in many kernels published for that tuner."""
    return "\n".join(found for text in texts for found in _UNTUNED.findall(text))


def macro_roles(texts: Sequence[str], examples: Mapping[str, object]) -> Iterator[tuple[str, bool]]:
    """Each parameter that the code names, and whether the code declares a variable of that name.

    A macro there could not compile. But one that a directive names is a macro all the same, as in
    `#ifndef N` before `const int N = 16;`, and so is one with an untuned default.
    """
    bare = "\n".join(map(without_c_comments, texts))
    directives, statements = "\n".join(_DIRECTIVE.findall(bare)), _DIRECTIVE.sub("", bare)
    tests = [line for line in directives.splitlines() if re.match(r"\s*#\s*(el)?if", line)]
    tested = "\n".join([*tests, untuned_defaults([bare])])
    for name, example in examples.items():
        if re.search(rf"\b{name}\b", bare):
            declaration = rf"\b{_NO_TYPE}[A-Za-z_]\w*\s+{name}\s*[=;,)\[>]|\b{name}\s*=[^=]"
            declared = not isinstance(example, str) and re.search(declaration, statements)
            yield name, bool(declared) and not re.search(rf"\b{name}\b", tested)
