"""Copies of a kernel that call the probes in kernels/probes.ptx. Each gains a last argument: the
zeroed tally."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from labkit.devices.source import kernel_file
from labkit.meters.probes.accesses import Touch
from labkit.meters.probes.kinds import is_block_barrier
from labkit.meters.probes.parsing import Function, Instruction, Module

FIRST_CAPABILITY = (7, 0)
_BANKS, _PLAIN_LOAD, _ATOMIC, _COMBINED = 1, 2, 4, 8
_MOST_WITH_ALL_REGISTERS = 256  # threads
_PARAMETER = ".param .u64 .ptr .global .align 8 labkit_records"
# Device functions cannot see the kernel's arguments, so each thread makes sure of this copy.
_KEEP_TALLY = """{ .reg .b64 %lk_a, %lk_b; .reg .pred %lk_p;
ld.param.u64 %lk_a, [labkit_records]; ld.global.u64 %lk_b, [labkit_tally];
setp.ne.u64 %lk_p, %lk_a, %lk_b; @%lk_p st.global.u64 [labkit_tally], %lk_a; }"""
_CLOCK = "{ .reg .b64 %lk_a; mov.u64 %lk_a, %clock64;"


def most_threads(threads: int) -> int:
    """The block that a copy is assembled for. Rounding up lets configurations share one."""
    return max(1 << (threads - 1).bit_length(), _MOST_WITH_ALL_REGISTERS)


def with_counts(module: Module, requests: Sequence[Touch], threads: int) -> str:
    """Its sites are the module's blocks, and then the requests."""
    before, blocks = defaultdict(list), module.blocks
    for site, block in enumerate(blocks):
        branches = block[-1].opcode in ("bra", "brx")
        before[block[-1 if branches else 0]].append(_block_probe(site, block[-1]))
    for site, touch in enumerate(requests, len(blocks)):
        before[touch.instruction].append(_access_probe(site, touch))
    changed = {each: "\n".join([*probes, each.text]) for each, probes in before.items()}
    return _text(module, changed, "", threads)


def barriers_of(module: Module) -> list[Instruction]:
    return [each for block in module.blocks for each in block if is_block_barrier(each)]


def with_waits(module: Module, threads: int) -> str:
    """Site 0 sums the warps' lifetimes, and the next ones their waits at each barrier.

    It is a copy of its own, since the other probes would make warps wait far longer.
    """
    changed = {
        each: f"{_CLOCK} {each.text} call labkit_wait, ({site}, %lk_a); }}"
        for site, each in enumerate(barriers_of(module), 1)
    }
    # A warp adds the clock as it ends, and takes it away as it begins.
    for function in module.functions:
        for last in (block[-1] for block in function.blocks):
            if last.opcode == "exit" or (last.opcode == "ret" and function.is_kernel):
                guard = f"@{last.guard}" if last.guard else ""
                changed[last] = f"{guard} call labkit_wait, (0, 0); {last.text}"
    start = f"{_CLOCK} shl.b64 %lk_a, %lk_a, 1; call labkit_wait, (0, %lk_a); }}"
    return _text(module, changed, start, threads)


def _choice(guard: str) -> str:
    """Sets %lk_on to whether a lane's guard holds."""
    if not guard:
        return "mov.u32 %lk_on, 1;"
    return f"selp.u32 %lk_on, {'0, 1' if '!' in guard else '1, 0'}, {guard.lstrip('! ')};"


def _block_probe(site: int, last: Instruction) -> str:
    way = _choice(last.guard if last.opcode == "bra" else "")
    if last.opcode == "brx":
        way = f"mov.u32 %lk_on, {last.operands[0]};"
    return f"{{ .reg .b32 %lk_on; {way} call labkit_block, ({site}, %lk_on); }}"


def _access_probe(site: int, touch: Touch) -> str:
    at = touch.instruction
    steps = [".reg .b32 %lk_on, %lk_r; .reg .b64 %lk_a, %lk_b; .reg .pred %lk_p;"]
    steps.append(_choice(at.guard))
    if (at.type_of(touch.base) or "").endswith("32"):
        steps.append(f"add.s32 %lk_r, {touch.base}, {touch.offset}; cvt.u64.u32 %lk_a, %lk_r;")
    else:
        steps.append(f"mov.u64 %lk_a, {touch.base}; add.s64 %lk_a, %lk_a, {touch.offset};")
    tests = [f"isspacep.{touch.space} %lk_p, %lk_a;"] * touch.generic
    if touch.lanes < 32:
        tests.append(f"mov.u32 %lk_r, %laneid; setp.lt.u32 %lk_p, %lk_r, {touch.lanes};")
    if touch.unless_zero:
        tests.append(f"setp.ne.u32 %lk_p, {touch.unless_zero}, 0;")
    steps += [f"{test} selp.u32 %lk_on, %lk_on, 0, %lk_p;" for test in tests]
    shift = touch.nbytes.bit_length() - 1
    if touch.space == "local":  # the hardware lays the lanes' arrays word by word among each other
        steps.append("shr.u64 %lk_a, %lk_a, 2; shl.b64 %lk_a, %lk_a, 7; mov.u32 %lk_r, %laneid;")
        steps.append("mad.wide.u32 %lk_a, %lk_r, 4, %lk_a;")
        shift = 2
    elif touch.space == "constant":  # each different address is a request of its own
        steps.append("shl.b64 %lk_a, %lk_a, 5;")
        shift = 0
    how = _BANKS * (touch.space == "shared") + _ATOMIC * (touch.operation == "atomic")
    how += _PLAIN_LOAD * (touch.operation == "load" and touch.plain) + _COMBINED * touch.combined
    return f"{{ {' '.join(steps)} call labkit_access, ({site}, %lk_a, %lk_on, {shift}, {how}); }}"


def _text(module: Module, changed: Mapping[Instruction, str], start: str, threads: int) -> str:
    pieces = []
    for part in module.parts:
        if isinstance(part, str):
            pieces.append(part)
            continue
        pieces += (
            [_kernel_head(part, threads), _KEEP_TALLY, start] if part.is_kernel else [part.head]
        )
        pieces += [s if isinstance(s, str) else changed.get(s, s.text) for s in part.body]
    probes = kernel_file("probes.ptx").read_text(encoding="utf-8")
    return re.sub(r"\.address_size\s+64", lambda size: f"{size[0]}\n{probes}", "\n".join(pieces))


def _kernel_head(kernel: Function, threads: int) -> str:
    """The probes take registers, so the assembler is told how large a block must still fit."""
    parameters = ",\n".join(filter(None, [kernel.parameters.strip(), _PARAMETER]))
    directives = re.sub(r"\.(?:maxnreg|minnctapersm)\s+\d+", "", kernel.directives)
    if threads > _MOST_WITH_ALL_REGISTERS and not re.search(r"\.(?:max|req)ntid", directives):
        directives += f"\n.maxntid {threads}"
    return f".visible .entry {kernel.name}(\n{parameters}\n){directives}\n{{"
