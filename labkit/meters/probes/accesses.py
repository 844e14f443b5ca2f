"""What each memory instruction touches, as the machine code will have it."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from labkit.meters.probes.combining import combined_atomics
from labkit.meters.probes.kinds import kind_of
from labkit.meters.probes.parsing import Function, Instruction

SPACES = ("global", "shared", "local")  # where a generic address may lie
_OPERATIONS = {"ld": "load", "ldu": "load", "st": "store", "atom": "atomic", "red": "atomic"}
_ADDRESS = re.compile(r"\[\s*([\w$%]+)\s*(?:\+?\s*(-?\s*(?:0[xX])?[\da-fA-F]+))?\s*\]")
_TYPE = re.compile(r"(?:[usfb]|bf)(\d+)(x2)?")
_WIDEST = 16


@dataclass(frozen=True)
class Touch:
    """One request that an instruction makes."""

    instruction: Instruction
    space: str
    operation: str  # load, store or atomic
    nbytes: int  # for each lane
    type: str  # such as f32
    base: str
    offset: int
    generic: bool = False  # it counts only for the lanes whose address lies in `space`
    lanes: int = 32  # that give an address
    unless_zero: str = ""  # a register that turns a lane off
    plain: bool = True  # False for copies and matrices, whose lanes are never served together
    combined: bool = False  # an atomic that one lane makes for its warp


def touches(instruction: Instruction) -> list[Touch] | None:
    """None for a memory instruction that the probes do not understand."""
    opcode, modifiers = instruction.opcode, [m.partition("::")[0] for m in instruction.modifiers]
    if kind_of(instruction) != "memory":
        return None if opcode == "wmma" and modifiers[0] != "mma" else []
    found = [match for each in instruction.operands if (match := _ADDRESS.match(each))]
    addresses = [(each[1], int((each[2] or "0").replace(" ", ""), 0)) for each in found]
    if opcode == "cp" and not addresses:
        return []  # it commits or waits
    if opcode == "cp" and modifiers[:2] in (["async", "ca"], ["async", "cg"]):
        nbytes, more = int(instruction.operands[2], 0), instruction.operands[3:4]
        size = next((each for each in more if instruction.type_of(each) in ("b32", "u32")), "")
        copy = Touch(instruction, "shared", "store", nbytes, "b32", *addresses[0], plain=False)
        base, offset = addresses[1]
        source = {"space": "global", "operation": "load", "base": base, "offset": offset}
        return [copy, replace(copy, **source, unless_zero=size)]  # type: ignore[arg-type]
    if opcode in ("ldmatrix", "stmatrix") and "m8n8" in modifiers:
        rows = 8 * next(int(each[1]) for each in modifiers if re.fullmatch(r"x\d", each))
        operation = "load" if opcode == "ldmatrix" else "store"
        touch = Touch(instruction, "shared", operation, 16, "b16", *addresses[0])
        return [replace(touch, lanes=rows, plain=False)]
    types = list(filter(None, map(_TYPE.fullmatch, modifiers)))
    if opcode not in _OPERATIONS or not types or len(addresses) != 1 or "bulk" in modifiers:
        return None
    vector = next((int(each[1:]) for each in modifiers if re.fullmatch(r"v\d", each)), 1)
    nbytes = int(types[-1][1]) // 8 * (2 if types[-1][2] else 1) * vector
    touch = Touch(instruction, "constant", _OPERATIONS[opcode], nbytes, types[-1][0], *addresses[0])
    if "const" in modifiers:
        # At a fixed address, a constant is only an operand of the instruction that uses it.
        return [touch] if instruction.type_of(touch.base) else []
    if stated := [space for space in SPACES if space in modifiers]:
        return [replace(touch, space=stated[0])]
    return [replace(touch, space=space, generic=True) for space in SPACES]


def requests(function: Function, variables: Mapping[str, int]) -> Iterator[Touch]:
    """The assembler joins neighbouring shared accesses, where it knows their alignment."""
    alignment, combined = _alignments(function, variables), combined_atomics(function)
    for block in function.blocks:
        runs: dict[tuple[object, ...], dict[int, Touch]] = defaultdict(dict)
        for instruction in block:
            made, sets = touches(instruction) or [], instruction.written
            shared = {touch.operation for touch in made if touch.space == "shared"}
            fence = kind_of(instruction) in ("barrier", "control")
            for key in list(runs):
                if fence or shared - {key[0]} or key[1] in sets:
                    yield from _joined(runs.pop(key), alignment)
            for touch in made:
                key = touch.operation, touch.base, touch.nbytes, instruction.guard
                if _joinable(touch) and touch.offset not in runs[key]:
                    runs[key][touch.offset] = touch
                else:
                    yield replace(touch, combined=instruction in combined)
        for run in runs.values():
            yield from _joined(run, alignment)


def _joinable(touch: Touch) -> bool:
    plain = touch.plain and not touch.generic and "volatile" not in touch.instruction.modifiers
    return plain and touch.space == "shared" and touch.operation != "atomic" and touch.nbytes >= 4


def _joined(run: dict[int, Touch], alignment: dict[str, int]) -> Iterator[Touch]:
    for offset in sorted(run):
        if touch := run.pop(offset, None):
            width = math.gcd(_alignment(touch.base, touch.instruction, alignment), offset)
            while not all(offset + step in run for step in range(0, width, touch.nbytes)[1:]):
                width //= 2
            for step in range(0, width, touch.nbytes)[1:]:
                del run[offset + step]
            yield replace(touch, nbytes=max(width, touch.nbytes))


def _alignment(operand: str, at: Instruction, known: dict[str, int]) -> int:
    if re.fullmatch(r"-?(?:0[xX][\da-fA-F]+|0|[1-9]\d*)", operand):
        return math.gcd(int(operand, 0), _WIDEST)
    return min(known.get(operand, _WIDEST if at.type_of(operand) else 1), _WIDEST)


def _alignments(function: Function, variables: Mapping[str, int]) -> dict[str, int]:
    """A power of two that divides every value that each register ever has."""
    known = dict(variables)
    instructions = [each for block in function.blocks for each in block if each.written]
    for _ in range(5):  # an alignment can halve only four times
        for each in instructions:
            a, b, c, *_ = [_alignment(x, each, known) for x in each.operands[1:]] + [1, 1, 1]
            shift = each.operands[-1] if each.opcode == "shl" else ""
            result = {
                **dict.fromkeys(("mov", "cvt", "cvta", "neg"), a),
                **dict.fromkeys(("add", "sub", "or", "xor", "selp"), min(a, b)),
                **{"mul": a * b, "mad": min(a * b, c), "and": max(a, b)},
                "shl": a << (int(shift) if shift.isdigit() else 0),
            }.get(each.opcode, 1)
            for name in each.written:
                known[name] = min(known.get(name, _WIDEST), 1 if "hi" in each.modifiers else result)
    return known


def memory_waits(function: Function) -> Iterator[Instruction]:
    """The loads from global memory for which a warp stands still, one for each round trip.

    Within a basic block, loads that do not depend on one another travel together. A load that may
    see an earlier store cannot set out before it.
    """
    on_their_way: dict[str, Instruction] = {}
    for block in function.blocks:
        depth = dict.fromkeys(on_their_way, 1)
        first = dict(enumerate(list(on_their_way.values())[:1], 1))
        needed = stored = 0
        for each in block:
            level = max((depth.get(name, 0) for name in each.read), default=0)
            needed = max(needed, level)
            far = [touch for touch in touches(each) or () if touch.space == "global"]
            if far and each.written:
                level = 1 + max(level, 0 if "nc" in each.modifiers else stored)
                first.setdefault(level, each)
            elif far and far[0].operation != "load":
                stored = max(stored, level)
            depth |= dict.fromkeys(each.written, level)
        yield from (load for level, load in first.items() if level <= needed)
        on_their_way = {name: first[level] for name, level in depth.items() if level > needed}
