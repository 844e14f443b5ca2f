"""Digests of source that follow the code, and not its comments, its layout or its file's name."""

import ast
import hashlib
import re
import textwrap
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import PurePath
from typing import Any

C_SUFFIXES = (".c", ".cl", ".cu", ".cuh", ".h", ".hpp", ".opencl")

_C_TEXT = r"""R"(?P<end>[^(\s]*)\(.*?\)(?P=end)"|"(?:\\.|[^"\\\n])*"|'(?:\\.[^'\n]*|[^'\\])'"""
_C_COMMENT = re.compile(rf"(?P<text>{_C_TEXT})|//[^\n]*|/\*.*?\*/", re.DOTALL)
# In `#define F(x)`, unlike `#define F (x)`, the bracket belongs to the name.
_C_TOKEN = re.compile(
    rf"^[ \t]*#(?:[ \t]*define[ \t]+\w+\()?|{_C_TEXT}|[\w.]+|[-+*/%<>=!&|^:#]+|\S|\n",
    re.DOTALL | re.MULTILINE,
)
_LINE_MARK = re.compile(r"^[ \t]*#[ \t]*line\b.*$", re.MULTILINE)


def digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


@lru_cache(256)
def code_digest(file: str, text: str) -> str:
    """The file's ending tells the language. Text in any other counts letter by letter."""
    suffix = PurePath(file).suffix
    if suffix in C_SUFFIXES:
        return digest(list(_c_tokens(text)))
    return digest(python_code(text) if suffix == ".py" else text)


def combined(digests: Iterable[str]) -> str:
    return digest(sorted(digests))


def without_c_comments(text: str) -> str:
    return _C_COMMENT.sub(lambda found: found["text"] or " ", text.replace("\\\n", ""))


def _c_tokens(text: str) -> Iterator[str]:
    """The end of a line counts only where it ends a directive."""
    in_directive = False
    for found in _C_TOKEN.finditer(_LINE_MARK.sub("", without_c_comments(text)) + "\n"):
        token = found[0]
        if token.lstrip().startswith("#"):
            in_directive, token = True, "".join(token.split())
        if token != "\n" or in_directive:
            yield token
        in_directive &= token != "\n"


def python_code(text: str) -> str:
    """The syntax tree, spelt alike by every version of Python."""
    try:
        return repr(_tree(ast.parse(textwrap.dedent(text))))
    except SyntaxError:
        return text


def _tree(node: Any) -> object:
    if isinstance(node, list):
        return [_tree(each) for each in node if not _says_nothing(each)]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = {name: _tree(v) for name, v in ast.iter_fields(node) if v is not None and v != []}
    return type(node).__name__, fields


def _says_nothing(node: object) -> bool:
    """A docstring; or an import from labkit, which tells only where a file lies."""
    if isinstance(node, ast.ImportFrom):
        return bool(node.level) or (node.module or "").partition(".")[0] == "labkit"
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
