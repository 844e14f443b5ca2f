"""Running only the blocks at a grid's two ends, while each believes that it is in the whole grid.

A sanitizer is too slow for a large launch. Faults gather in the first and last blocks, and races
show between neighbours. So along each axis a smaller grid stands for the real one: its first half
for the first blocks, and its second half for the last.
"""

import math
import re

from labkit.devices.info import Dim3

_GRID_READ = re.compile(r"mov\.[ub]32\s+(%\w+),\s*%(n?)ctaid\.([xyz])\s*;")
_OPENCL = """
size_t labkit_groups(uint d) {{ return d == 0 ? {0} : d == 1 ? {1} : d == 2 ? {2} : 1; }}
size_t labkit_group(uint d) {{
    size_t id = get_group_id(d), count = get_num_groups(d);
    return 2 * id < count ? id : labkit_groups(d) - (count - id);
}}
size_t labkit_items(uint d) {{ return labkit_groups(d) * get_local_size(d); }}
size_t labkit_item(uint d) {{ return labkit_group(d) * get_local_size(d) + get_local_id(d); }}
#define get_num_groups labkit_groups
#define get_group_id labkit_group
#define get_global_size labkit_items
#define get_global_id labkit_item
"""


def smaller_grid(grid: Dim3, blocks: int) -> Dim3:
    """One of about that many blocks, with at least two along each axis that has them."""
    sides = [min(side, 2) for side in grid]
    while open_axes := [axis for axis in range(3) if sides[axis] < grid[axis]]:
        axis = min(open_axes, key=sides.__getitem__)
        grown = min(2 * sides[axis], grid[axis])
        if math.prod(sides) // sides[axis] * grown > blocks:
            break
        sides[axis] = grown
    return sides[0], sides[1], sides[2]


def opencl_prefix(grid: Dim3) -> str:
    return _OPENCL.format(*grid)


def ptx_at_corners(ptx: str, grid: Dim3) -> str:
    def read(found: re.Match[str]) -> str:
        into, count, axis = found.groups()
        side = grid["xyz".index(axis)]
        if count:
            return f"mov.u32 {into}, {side};"
        return f"""{{ .reg .b32 %lk_n, %lk_i; .reg .pred %lk_late;
            mov.u32 {into}, %ctaid.{axis}; mov.u32 %lk_n, %nctaid.{axis};
            shl.b32 %lk_i, {into}, 1; setp.ge.u32 %lk_late, %lk_i, %lk_n;
            sub.u32 %lk_n, {side}, %lk_n; @%lk_late add.u32 {into}, {into}, %lk_n; }}"""

    return _GRID_READ.sub(read, ptx)
