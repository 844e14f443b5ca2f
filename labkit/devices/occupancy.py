"""How many blocks fit on a multiprocessor at once, by the rules in CUDA's cuda_occupancy.h."""

from labkit.devices.info import Limits
from labkit.rounding import ceil_div, round_up

_REGISTER_UNIT = 256


def resident_blocks(limits: Limits, threads: int, registers: int, shared_bytes: int) -> int | None:
    """None on a device that does not report its limits."""
    if not (
        limits.compute_capability
        and limits.warp_size
        and limits.max_threads_per_sm
        and limits.max_blocks_per_sm
        and limits.registers_per_sm
        and limits.shared_bytes_per_sm
    ):
        return None
    warps = ceil_div(threads, limits.warp_size)
    bounds = [limits.max_blocks_per_sm, limits.max_threads_per_sm // limits.warp_size // warps]
    if registers:
        # Each scheduler has its own share of the register file, and a warp lives on one.
        schedulers = 2 if limits.compute_capability == (6, 0) else 4
        per_warp = round_up(registers * limits.warp_size, _REGISTER_UNIT)
        bounds.append(limits.registers_per_sm // schedulers // per_warp * schedulers // warps)
    if shared := shared_bytes + (limits.reserved_shared_bytes_per_block or 0):
        unit = 128 if limits.compute_capability >= (8, 0) else 256
        bounds.append(limits.shared_bytes_per_sm // round_up(shared, unit))
    return min(bounds)


def occupancy(limits: Limits, threads: int, registers: int, shared_bytes: int) -> float | None:
    """Theoretical occupancy: the warps that can be resident, in percent of the most."""
    blocks = resident_blocks(limits, threads, registers, shared_bytes)
    if blocks is None or not limits.warp_size or not limits.max_threads_per_sm:
        return None
    return 100 * blocks * round_up(threads, limits.warp_size) / limits.max_threads_per_sm
