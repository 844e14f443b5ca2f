"""Read HPL.dat: lines in a fixed order, each with its values and then free text."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from labkit.errors import LabError
from labkit.files.text import open_text

_MOST_BYTES = 1_000_000
_DEVICE_LINE = 3
_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]{1,18}")


@dataclass(frozen=True)
class HplInput:
    """The fields bear HPL's own names."""

    output_name: str
    output_device: int
    ns: list[int]
    nbs: list[int]
    by_rows: bool
    grids: list[tuple[int, int]]
    threshold: float
    pfacts: list[int]
    nbmins: list[int]
    ndivs: list[int]
    rfacts: list[int]
    bcasts: list[int]
    depths: list[int]


class _Lines:
    def __init__(self, path: Path, lines: list[str], first: int) -> None:
        self.path, self.length = path, len(lines)
        self.remaining = (
            (n, line) for n, line in enumerate(lines[first:], first + 1) if line.strip()
        )
        self.number, self.line = 0, ""

    def error(self, problem: str) -> LabError:
        shown = " ".join(self.line.split())[:80]
        return LabError(f"{self.path}, line {self.number}: {problem}. The line reads {shown!r}.")

    def words(self, name: str) -> list[str]:
        self.number, self.line = next(self.remaining, (0, ""))
        if not self.line:
            raise LabError(
                f"{self.path} is too short: it ends after {self.length} lines, before {name}. "
                "An HPL.dat has 31 lines."
            )
        return self.line.split()

    def integers(self, name: str, count: int, least: int = 0, most: float = math.inf) -> list[int]:
        words = self.words(name)[:count]
        for found, word in enumerate([*words, ""][:count]):
            if _WHOLE_NUMBER.fullmatch(word):
                if not least <= int(word) <= most:
                    allowed = f"at least {least}" if most == math.inf else f"from {least} to {most}"
                    raise self.error(f"{name} must be {allowed}, not {word}")
            elif found and not word[:1].isdigit():
                raise self.error(f"the count above asks for {count} {name}, but there are {found}")
            else:
                hint = " (write digits only, with spaces between values)" * word[:1].isdigit()
                raise self.error(f"expected a whole number for {name}, not {word[:20]!r}{hint}")
        return [int(word) for word in words]

    def integer(self, name: str, least: int = 0, most: float = math.inf) -> int:
        return self.integers(name, 1, least, most)[0]

    def counted(self, name: str, least: int = 0) -> list[int]:
        return self.integers(name, self.integer(f"the number of {name}", 1), least)

    def threshold(self) -> float:
        word = self.words("the threshold")[0]
        try:
            value = float(word)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"expected a number such as 16.0 for the threshold, not {word[:20]!r}")
        return value


def read_hpl_input(path: Path) -> HplInput:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise LabError(f"{path} is over {_MOST_BYTES:,} bytes. An HPL.dat has 31 short lines.")
        with open_text(path) as file:
            text = file.read()
    except OSError as error:
        raise LabError(f"cannot read {path}: {error.strerror}.") from None
    if "\0" in text:
        raise LabError(f"{path} is not plain text. Save it as ASCII or UTF-8.")

    # The title is two lines by right, but people add to it. The usual label finds its end.
    all_lines = text.splitlines()
    labelled = (n for n, line in enumerate(all_lines) if n and "device out" in line.lower())
    device_line = next(labelled, _DEVICE_LINE)
    above = [line.split()[0] for line in all_lines[:device_line] if line.strip()]
    lines = _Lines(path, all_lines, device_line)

    output_device = lines.integer("the output device")
    ns, nbs = lines.counted("Ns"), lines.counted("NBs", 1)
    by_rows = lines.integer("PMAP", 0, 1) == 0
    count = lines.integer("the number of process grids", 1)
    grids = list(zip(lines.integers("Ps", count, 1), lines.integers("Qs", count, 1), strict=True))
    given = HplInput(
        above[-1] if above else "HPL.out",
        output_device,
        ns,
        nbs,
        by_rows,
        grids,
        lines.threshold(),
        lines.counted("PFACTs"),
        lines.counted("NBMINs", 1),
        lines.counted("NDIVs", 2),
        lines.counted("RFACTs"),
        lines.counted("BCASTs"),
        lines.counted("DEPTHs"),
    )
    for name in ("SWAP", "swapping threshold", "L1", "U", "Equilibration", "memory alignment"):
        lines.integer(f"the line for {name}")
    return given
