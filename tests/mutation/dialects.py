"""Spells the kernels of `kernels.py` in OpenCL C, CUDA C and Numba."""

import ast
import linecache
import re
import textwrap

import numpy as np

_WORDS = {
    "opencl": {
        "head": "__kernel void k(__global const {0} *x, __global {0} *y, int n)",
        "ids": "int t = get_local_id(0), b = get_group_id(0);",
        "shared": "__local",
        "barrier": "barrier(CLK_LOCAL_MEM_FENCE)",
        "add": "atomic_add",
    },
    "cuda": {
        "head": "__global__ void k(const {0} *x, {0} *y, int n)",
        "ids": "int t = threadIdx.x, b = blockIdx.x;",
        "shared": "__shared__",
        "barrier": "__syncthreads()",
        "add": "atomicAdd",
    },
}


def c_source(language, sound, bodies):
    """One source, in which the macro M picks the body."""
    words, real = _WORDS[language], "float" if sound.dtype == np.float32 else "int"
    lines = [words["head"].format(real) + " {", words["ids"]]
    lines += [f"{words['shared']} {real} {name}[{size}];" for name, size in sound.shared.items()]
    lines.append(f"int i, j, k, h, tx, ty, left, top; {real} v;")
    for number, body in enumerate(bodies):
        lines += [f"#if M == {number}", *_statements(ast.parse(body).body, words), "#endif"]
    return "\n".join([*lines, "}"])


def _statements(nodes, words):
    for node in nodes:
        if isinstance(node, ast.If | ast.While):
            yield f"{type(node).__name__.lower()} ({_expression(node.test)}) {{"
        elif isinstance(node, ast.For):
            i, (start, stop, step) = node.target.id, map(_expression, node.iter.args)
            yield f"for ({i} = {start}; {i} < {stop}; {i} += {step}) {{"
        elif isinstance(node, ast.Expr):
            name, given = node.value.func.id, map(_expression, node.value.args)
            yield words[name] + ("({} + {}, {});".format(*given) if name == "add" else ";")
        elif not isinstance(node, ast.Pass):
            target, sign = (
                (node.target, "+=") if hasattr(node, "target") else (node.targets[0], "=")
            )
            yield f"{_expression(target)} {sign} {_expression(node.value)};"
        if hasattr(node, "body"):
            yield from _statements(node.body, words)
            yield "}"


def _expression(node):
    if isinstance(node, ast.IfExp):
        return "({}) ? {} : {}".format(*map(_expression, (node.test, node.body, node.orelse)))
    return ast.unparse(node).replace("//", "/").replace(" and ", " && ")


def numba_maker(sound, bodies):
    """A function of M and B that makes the kernel."""
    shared, dtype = sound.shared, sound.dtype

    def make(M, B):
        from numba import cuda

        lines = ["t = cuda.threadIdx.x", "b = cuda.blockIdx.x"]
        for name, size in shared.items():
            lines.append(f"{name} = cuda.shared.array({eval(size, {'B': B})}, dtype)")
        body = re.sub(r"\badd\(", "cuda.atomic.add(", bodies[M]).replace(
            "barrier", "cuda.syncthreads"
        )
        source = "def k(x, y, n):\n" + textwrap.indent("\n".join([*lines, body]), "    ")
        linecache.cache["mutant.py"] = len(source), None, source.splitlines(True), "mutant.py"
        scope = {"cuda": cuda, "dtype": dtype, "B": B, "__name__": "mutant"}
        exec(compile(source, "mutant.py", "exec"), scope)
        return cuda.jit(scope["k"])

    return make
