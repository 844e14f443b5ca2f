"""Rewrites PTX so that each block records its SM, its start and its end.

Numba, NVRTC and NVIDIA's OpenCL all produce PTX, so no kernel needs an edit to be traced. Every
kernel gains a last argument: zeroed memory for {start, end, SM}, three 64-bit words a block. The
stamps keep no register alive across the kernel's body, so as not to change its occupancy.
"""

import re

ENTRY = re.compile(r"\.entry\s+[\w$]+\s*\((?P<parameters>[^)]*)\)[^{;]*\{")
_EXIT = re.compile(r"(?:(?P<guard>@!?%?\w+)\s+)?\b(?:ret|exit)(?:\.uni)?\s*;")
_PARAMETER = ".param .u64 .ptr .global .align 8 labkit_records"

_FIND_RECORD = """
    .reg .pred %lk_writes;
    .reg .b32 %lk_a, %lk_b, %lk_c;
    .reg .b64 %lk_record, %lk_word;
    mov.u32 %lk_a, %ctaid.z; mov.u32 %lk_b, %nctaid.y; mov.u32 %lk_c, %ctaid.y;
    mad.lo.u32 %lk_a, %lk_a, %lk_b, %lk_c;
    mov.u32 %lk_b, %nctaid.x; mov.u32 %lk_c, %ctaid.x;
    mad.lo.u32 %lk_a, %lk_a, %lk_b, %lk_c;
    ld.param.u64 %lk_record, [labkit_records];
    mad.wide.u32 %lk_record, %lk_a, 24, %lk_record;
    mov.u64 %lk_word, %globaltimer;"""

_START = f"""
{{{_FIND_RECORD}
    mov.u32 %lk_a, %tid.x; mov.u32 %lk_b, %tid.y; mov.u32 %lk_c, %tid.z;
    or.b32 %lk_a, %lk_a, %lk_b; or.b32 %lk_a, %lk_a, %lk_c;
    setp.eq.u32 %lk_writes, %lk_a, 0;
    @%lk_writes st.global.u64 [%lk_record], %lk_word;
    mov.u32 %lk_a, %smid; cvt.u64.u32 %lk_word, %lk_a;
    @%lk_writes st.global.u64 [%lk_record+16], %lk_word;
}}
"""

# Threads leave in groups, some early. The first lane of each group pushes the end later.
_END = f"""
$labkit_end:
{{{_FIND_RECORD}
    activemask.b32 %lk_a; mov.u32 %lk_b, %lanemask_lt;
    and.b32 %lk_a, %lk_a, %lk_b;
    setp.eq.u32 %lk_writes, %lk_a, 0;
    @%lk_writes red.global.max.u64 [%lk_record+8], %lk_word;
}}
ret;
"""


def add_stamps(ptx: str) -> str:
    ptx = re.sub(r"^\s*//.*$", "", ptx, flags=re.MULTILINE)
    pieces, done = [], 0
    for entry in ENTRY.finditer(ptx):
        close = _closing_brace(ptx, entry.end())
        parameters = entry["parameters"].rstrip()
        body = _EXIT.sub(
            lambda leave: f"{leave['guard'] or ''} bra $labkit_end;", ptx[entry.end() : close]
        )
        pieces += [
            ptx[done : entry.start("parameters")],
            f"{parameters},\n\t{_PARAMETER}\n" if parameters else _PARAMETER,
            ptx[entry.end("parameters") : entry.end()],
            _START,
            body,
            _END,
        ]
        done = close
    return "".join([*pieces, ptx[done:]])


def _closing_brace(ptx: str, after_opening: int) -> int:
    depth = 1
    for brace in re.compile("[{}]").finditer(ptx, after_opening):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.start()
    raise ValueError("the PTX ends inside a kernel")
