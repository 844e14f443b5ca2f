"""Which atomics the assembler combines, so that one lane makes the update for its whole warp."""

import re

from labkit.meters.probes.parsing import Function, Instruction

_OF_A_LANE = re.compile(r"%(?:tid|laneid|lanemask|warpid|clock|globaltimer)")
_GIVE_EACH_LANE_ITS_OWN = ("atom", "call", "shfl", "match", "ldmatrix", "mma", "wmma")
_WITHOUT_A_RESULT = {"min", "max", "and", "or", "xor"}


def combined_atomics(function: Function) -> set[Instruction]:
    """They are on whole numbers, at an address that is provably the same in every lane."""
    instructions = [each for block in function.blocks for each in block]
    if not (atomics := [each for each in instructions if each.opcode in ("atom", "red")]):
        return set()
    used = {name for each in instructions for name in each.read}
    varying = _varying(function, instructions)

    def is_combined(atomic: Instruction) -> bool:
        address, value = (
            varying.intersection(re.findall(r"%[\w$]+", each)) for each in atomic.operands[-2:]
        )
        if address or not re.fullmatch(r"[usb](?:32|64)", width := atomic.modifiers[-1]):
            return False
        if "add" in atomic.modifiers:
            return width.endswith("32") or not value
        simple = not _WITHOUT_A_RESULT.isdisjoint(atomic.modifiers)
        return simple and width.endswith("32") and used.isdisjoint(atomic.written)

    return set(filter(is_combined, atomics))


def _varying(function: Function, instructions: list[Instruction]) -> set[str]:
    """The registers that may differ between the lanes of a warp."""
    varying = {name for each in instructions for name in each.read if _OF_A_LANE.match(name)}
    for each in instructions:
        private = "local" in each.modifiers or (
            "param" in each.modifiers and not function.is_kernel
        )
        if each.opcode in _GIVE_EACH_LANE_ITS_OWN or (each.opcode == "ld" and private):
            varying.update(each.written)
    known = -1
    while known < len(varying):
        known = len(varying)
        for block in function.blocks:
            # Lanes may leave a loop at different counts.
            parts = not varying.isdisjoint(block[-1].read) and block[-1].opcode == "bra"
            for each in block:
                counts = not set(each.written).isdisjoint(each.read)
                if not varying.isdisjoint(each.read) or (parts and counts):
                    varying.update(each.written)
    return varying
