"""xy = sin(x) + cos(y) in Numba CUDA, over any grid and block. kernels/sincos.cl is its twin."""

import math
from functools import cache
from typing import Any

from numba import cuda

from labkit.workloads.sincos.vectors import VECTOR_BYTES, vector_copier


@cuda.jit(device=True)
def block_number(dimensions: int) -> Any:
    number = cuda.blockIdx.x
    if dimensions >= 2:
        number += cuda.blockIdx.y * cuda.gridDim.x
    if dimensions == 3:
        number += cuda.blockIdx.z * cuda.gridDim.x * cuda.gridDim.y
    return number


@cuda.jit(device=True)
def thread_number(dimensions: int) -> Any:
    number = cuda.threadIdx.x
    if dimensions >= 2:
        number += cuda.threadIdx.y * cuda.blockDim.x
    if dimensions == 3:
        number += cuda.threadIdx.z * cuda.blockDim.x * cuda.blockDim.y
    return number


@cuda.jit(device=True)
def global_index(grid_dimensions: int, block_dimensions: int) -> Any:
    """The nine index functions, from 1-D grids of 1-D blocks to 3-D grids of 3-D blocks."""
    threads = cuda.blockDim.x * cuda.blockDim.y * cuda.blockDim.z
    return block_number(grid_dimensions) * threads + thread_number(block_dimensions)


@cuda.jit
def three_loops(x: Any, y: Any, xy: Any, n: int, grid_dims: int, block_dims: int) -> None:
    if global_index(grid_dims, block_dims) == 0:
        for i in range(n):
            for j in range(n):
                for k in range(n):
                    index = (i * n + j) * n + k
                    xy[index] = math.sin(x[index]) + math.cos(y[index])


@cuda.jit
def two_loops(x: Any, y: Any, xy: Any, n: int, grid_dims: int, block_dims: int) -> None:
    i = global_index(grid_dims, block_dims)
    if i < n:
        for j in range(n):
            for k in range(n):
                index = (i * n + j) * n + k
                xy[index] = math.sin(x[index]) + math.cos(y[index])


@cuda.jit
def one_loop(x: Any, y: Any, xy: Any, n: int, grid_dims: int, block_dims: int) -> None:
    row = global_index(grid_dims, block_dims)
    if row < n * n:
        for k in range(n):
            index = row * n + k
            xy[index] = math.sin(x[index]) + math.cos(y[index])


@cuda.jit
def no_loop(x: Any, y: Any, xy: Any, n: int, grid_dims: int, block_dims: int) -> None:
    index = global_index(grid_dims, block_dims)
    if index < n * n * n:
        xy[index] = math.sin(x[index]) + math.cos(y[index])


TALK = (no_loop, one_loop, two_loops, three_loops)


@cache
def tuned(items: int, dtype: Any) -> Any:
    """Neighbouring threads read neighbouring vectors, and issue every load before the first use."""
    width = min(items, VECTOR_BYTES // dtype.itemsize)
    loads, real, copy_vector = items // width, dtype.type, vector_copier(width)

    @cuda.jit
    def kernel(x: Any, y: Any, xy: Any) -> None:
        threads = cuda.blockDim.x * cuda.blockDim.y * cuda.blockDim.z
        blocks = cuda.gridDim.x * cuda.gridDim.y * cuda.gridDim.z
        first = block_number(3) * threads * items + thread_number(3) * width
        step = threads * width
        a = cuda.local.array(items, real)
        b = cuda.local.array(items, real)
        while first + (loads - 1) * step + width <= len(xy):
            for load in range(loads):
                copy_vector(a, load * width, x, first + load * step)
                copy_vector(b, load * width, y, first + load * step)
            for item in range(items):
                a[item] = math.sin(a[item]) + math.cos(b[item])
            for load in range(loads):
                copy_vector(xy, first + load * step, a, load * width)
            first += blocks * threads * items
        # What is left of the last tile, where it runs past the end.
        while first < len(xy):
            for index in range(first, min(first + width, len(xy))):
                xy[index] = math.sin(x[index]) + math.cos(y[index])
            first += step

    return kernel
