"""Numbers as people and programs write them: 0,5 and 1,024 and 1 234,5 and 1.0D-3."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from labkit.errors import LabError, unknown

SPREADSHEET_ERROR = r"#(N/A|[A-Z/0]+[!?])"
ABSENT = re.compile(r"|--?|—|#?n/?a|<na>|nan|none|null", re.IGNORECASE)
GAP = re.compile(f"{ABSENT.pattern}|{SPREADSHEET_ERROR}", re.IGNORECASE)
DIGITS = r"[-+−]?[.,]?\d(?:[\d.,'’\s]*\d)?\.?(?:[eEdD][-+−]?\d+)?"
# A number, perhaps with a unit that logs use.
FIGURE = re.compile(rf"{DIGITS}\s*(%|[nuµμm]?s)?|[-+]?(nan|inf)", re.IGNORECASE)
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,'’ ]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.'’ ]\d{3})+(,\d*)?"),
}
_EITHER = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


class Numbers:
    """Reads one file's numbers. They share a decimal mark, so one can settle another's."""

    def __init__(self, decimal: str | None = None, separator: str = " ") -> None:
        if decimal not in (None, ".", ","):
            raise unknown("decimal mark", decimal, ["'.'", "','"])
        self._given, self._separator, self._shown = decimal, separator, Counter[str]()
        self.mark = decimal or "."

    def learn(self, texts: Iterable[str], small: bool = False) -> None:
        """0,5 shows the mark. 1,234 does only if it is too `small` to have thousands."""
        for text in filter(FIGURE.fullmatch, texts):
            if (marks := re.findall("[.,]", text)) and (small or not _EITHER.fullmatch(text)):
                self._shown[marks[-1]] += marks.count(marks[-1]) == 1
        self.mark = self._given or max(".,", key=self._shown.__getitem__)

    def plain(self, text: str) -> str:
        """Text as Python and NumPy spell numbers. What they then refuse needs `read`."""
        if self.mark == ",":
            text = text.replace(".", "?").replace(",", ".")
        return text.replace("D", "e").replace("d", "e").replace("_", "?")

    def read(self, text: str, place: str) -> float | None:
        """None for what is no number. `place` says where it stands, for an error."""
        text = unicodedata.normalize("NFKC", text).replace("−", "-")
        grouping = "," if self.mark == "." else "."
        if _GROUPED[self.mark].fullmatch(text):
            # 1,024 is a thousand where the file's numbers agree on that, or commas separate it.
            agreed = self._shown[self.mark] and not self._shown[grouping]
            settled = self._given or agreed or self._separator == grouping
            if not settled and _EITHER.fullmatch(text):
                raise LabError(
                    f"{place} has {text}, where the mark could be for decimals or for thousands. "
                    "Set decimal (--decimal) to the file's decimal mark, ',' or '.'."
                )
            text = re.sub(rf"[^\d{self.mark}-]", "", text)
        try:
            return float(self.plain(text.replace(grouping, self.mark)))
        except ValueError:
            return None

    def needed(self, text: str, line: int, name: str, gaps: bool = False) -> float:
        """A cell that must be a number. With `gaps`, one such as n/a is NaN."""
        value = self.read(text, f"line {line}")
        if value is None and not (gaps and GAP.fullmatch(text)):
            hint = "" if text else " Is the file cut off?"
            raise LabError(f"line {line} has {text[:40]!r} for {name}; it must be a number.{hint}")
        return math.nan if value is None else value
