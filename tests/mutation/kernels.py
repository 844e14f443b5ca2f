"""Sound kernels, and the faults to plant in each.

A kernel is written once, in a little Python that `dialects.py` spells in each language. `t` is the
thread, `b` its block and `B` the block's size. Variables that start with v have the arrays' type.
Each fault is a kind, some text, and what takes its place. None can make a kernel run for ever.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

TILE = 16


@dataclass(frozen=True)
class Sound:
    body: str
    shared: dict[str, str]  # each array's length
    faults: list[tuple[str, str, str]]
    problem: Callable  # of a random generator and B: x, the right y, n, and the number of blocks
    dtype: type = np.float32
    accumulates: bool = False  # y starts at zero, and is no pure output
    block: int | None = None


def _line(random, block, dtype=np.float32):
    n = int(random.integers(8, 40)) * block + int(random.integers(3, block - 3))
    return random.integers(1, 100, n).astype(dtype), n, n // block + 1


def _smoothed(random, block):
    x, n, blocks = _line(random, block)
    return x, np.convolve(x, [1, 2, 3], "same"), n, blocks


def _total(random, block):
    x, n, blocks = _line(random, block, np.int32)
    return x, x.sum(keepdims=True), n, blocks


def _counted(random, block):
    x, n, _ = _line(random, block, np.int32)
    return x, np.bincount(x % 48, minlength=64), n, 4


def _scanned(random, block):
    x, n, blocks = _line(random, block, np.int32)
    return x, np.concatenate([x[i : i + block].cumsum() for i in range(0, n, block)]), n, blocks


def _square(operation):
    def problem(random, block):
        n = int(random.integers(2, 4)) * TILE + int(random.integers(3, TILE - 3))
        x = random.integers(1, 100, (n, n)).astype(np.float32)
        return x.ravel(), operation(x).ravel(), n, (n // TILE + 1) ** 2

    return problem


_TILES = """
tx = t % 16
ty = t // 16
left = b % (n // 16 + 1) * 16
top = b // (n // 16 + 1) * 16
"""
KERNELS = {
    "stencil": Sound(
        """
i = b * B + t
s[t + 1] = x[i] if i < n else 0
if t == 0:
    s[0] = x[i - 1] if i > 0 else 0
if t == B - 1:
    s[B + 1] = x[i + 1] if i + 1 < n else 0
barrier()
if i < n:
    y[i] = 3 * s[t] + 2 * s[t + 1] + s[t + 2]
""",
        {"s": "B + 2"},
        [
            ("bounds", "if i < n:", "if i <= n:"),
            ("bounds", "if i < n:", "if i < n - 1:"),
            ("bounds", "if i < n:", "if i >= 0:"),
            ("bounds", "x[i] if i < n", "x[i] if i <= n"),
            ("bounds", "x[i] if i < n else 0", "0 if i == n else x[i]"),
            ("bounds", "x[i + 1] if i + 1 < n else 0", "x[i + 1]"),
            ("bounds", "if i > 0", "if i >= 0"),
            ("indices", "x[i - 1]", "x[i]"),
            ("indices", "s[t + 2]", "s[t + 1]"),
            ("indices", "b * B + t", "b * (B + 1) + t"),
            ("barriers", "barrier()", "pass"),
            ("initialisation", "if t == 0:", "if t == 0 and b > 0:"),
            ("initialisation", "if t == B - 1:", "if t == B:"),
        ],
        _smoothed,
    ),
    "reduction": Sound(
        """
i = b * B + t
s[t] = 0
if i < n:
    s[t] += x[i]
barrier()
h = B // 2
while h > 0:
    if t < h:
        s[t] += s[t + h]
    barrier()
    h = h // 2
if t == 0:
    add(y, 0, s[0])
""",
        {"s": "B"},
        [
            ("initialisation", "s[t] = 0", "pass"),
            ("initialisation", "s[t] = 0", "if i < n:\n    s[t] = 0"),
            ("bounds", "if i < n:", "if i <= n:"),
            ("bounds", "if t < h:", "if t <= h:"),
            ("bounds", "while h > 0:", "while h > 1:"),
            ("barriers", "barrier()\nh", "h"),
            ("barriers", "    barrier()\n", ""),
            ("barriers", "    barrier()\n", "    if h > 16:\n        barrier()\n"),
            ("barriers", "    barrier()\n", "    if h > 32:\n        barrier()\n"),
            ("atomics", "add(y, 0, s[0])", "y[0] += s[0]"),
            ("atomics", "add(y, 0, s[0])", "y[0] = s[0]"),
            ("indices", "add(y, 0,", "add(y, b,"),
            ("indices", "s[t + h]", "s[t + h - 1]"),
        ],
        _total,
        np.int32,
        accumulates=True,
    ),
    "histogram": Sound(
        """
if t < 64:
    s[t] = 0
barrier()
for i in range(b * B + t, n, 4 * B):
    add(s, x[i] % 48, 1)
barrier()
if t < 64:
    add(y, t, s[t])
""",
        {"s": "64"},
        [
            ("initialisation", "s[t] = 0", "pass"),
            ("initialisation", "if t < 64:\n    s[t]", "if t < 48:\n    s[t]"),
            ("barriers", "barrier()\nfor", "for"),
            ("barriers", "barrier()\nif", "if"),
            ("atomics", "add(s, x[i] % 48, 1)", "s[x[i] % 48] += 1"),
            ("atomics", "add(y, t, s[t])", "y[t] += s[t]"),
            ("atomics", "add(y, t, s[t])", "y[t] = s[t]"),
            ("bounds", ", n, 4 * B", ", n + 1, 4 * B"),
            ("bounds", "if t < 64:\n    add(y, t, s[t])", "if t <= 64:\n    add(y, t, s[t % 64])"),
            ("bounds", "if t < 64:\n    add", "if t < 47:\n    add"),
            ("indices", "4 * B", "3 * B"),
            ("indices", "% 48", "% 47"),
        ],
        _counted,
        np.int32,
        accumulates=True,
    ),
    "scan": Sound(
        """
i = b * B + t
s[t] = x[i] if i < n else 0
barrier()
h = 1
while h < B:
    v = s[t - h] if t >= h else 0
    barrier()
    s[t] += v
    barrier()
    h = 2 * h
if i < n:
    y[i] = s[t]
""",
        {"s": "B"},
        [
            ("barriers", "barrier()\nh = 1", "h = 1"),
            ("barriers", "    barrier()\n    s[t] +=", "    s[t] +="),
            ("barriers", "    barrier()\n    h", "    h"),
            ("bounds", "x[i] if i < n else 0", "x[i]"),
            ("bounds", "t >= h", "t > h"),
            ("bounds", "while h < B:", "while h < B // 2:"),
            ("bounds", "if i < n:", "if i < n + 2:"),
            ("indices", "y[i] = s[t]", "y[i] = s[t] - x[i]"),
            ("indices", "s[t - h]", "s[t - 1]"),
            ("initialisation", "t >= h else 0", "t >= h else 1"),
            ("initialisation", "s[t] = x[i] if", "s[t] += x[i] if"),
        ],
        _scanned,
        np.int32,
    ),
    "transpose": Sound(
        _TILES
        + """
if top + ty < n and left + tx < n:
    s[ty * 17 + tx] = x[(top + ty) * n + left + tx]
barrier()
if left + ty < n and top + tx < n:
    y[(left + ty) * n + top + tx] = s[tx * 17 + ty]
""",
        {"s": "16 * 17"},
        [
            ("barriers", "barrier()", "pass"),
            ("bounds", "top + ty < n and left + tx < n", "left + tx < n"),
            ("bounds", "top + ty < n and left + tx < n", "top + ty < n"),
            ("bounds", "top + ty < n and", "top + ty <= n and"),
            ("bounds", "left + ty < n and top + tx < n", "top + tx < n"),
            ("bounds", "left + ty < n and top + tx < n", "left + ty < n"),
            ("bounds", "left + ty < n and", "left + ty < n - 1 and"),
            ("indices", "s[tx * 17 + ty]", "s[ty * 17 + tx]"),
            ("indices", "s[tx * 17 + ty]", "s[tx * 16 + ty]"),
            ("indices", "(left + ty) * n + top + tx", "(top + ty) * n + left + tx"),
            ("initialisation", "s[ty * 17 + tx] =", "s[ty * 17 + tx] +="),
        ],
        _square(np.transpose),
        block=TILE * TILE,
    ),
    "product": Sound(
        _TILES
        + """
v = 0
for k in range(0, n, 16):
    s[t] = x[(top + ty) * n + k + tx] if top + ty < n and k + tx < n else 0
    r[t] = x[(k + ty) * n + left + tx] if k + ty < n and left + tx < n else 0
    barrier()
    for j in range(0, 16, 1):
        v += s[ty * 16 + j] * r[j * 16 + tx]
    barrier()
if top + ty < n and left + tx < n:
    y[(top + ty) * n + left + tx] = v
""",
        {"s": "256", "r": "256"},
        [
            ("barriers", "    barrier()\n    for", "    for"),
            ("barriers", "    barrier()\nif", "if"),
            ("bounds", "if top + ty < n and k + tx < n", "if k + tx < n"),
            ("bounds", "if top + ty < n and k + tx < n", "if top + ty < n"),
            ("bounds", "if k + ty < n and left + tx < n", "if left + tx < n"),
            ("bounds", "if k + ty < n and left + tx < n", "if k + ty < n"),
            ("bounds", "range(0, n, 16)", "range(0, n - 15, 16)"),
            ("bounds", "if top + ty < n and left + tx < n:", "if left + tx < n:"),
            ("indices", "r[j * 16 + tx]", "r[tx * 16 + j]"),
            ("indices", "range(0, 16, 1)", "range(0, 15, 1)"),
            ("initialisation", "v = 0", "v = s[t] * 0"),
            ("initialisation", "left + tx] = v", "left + tx] += v"),
        ],
        _square(lambda x: x @ x),
        block=TILE * TILE,
    ),
}
