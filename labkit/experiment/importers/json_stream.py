"""Walking a JSON document one member at a time.

A tuner's file is one document, which can be gigabytes long and can stop anywhere. `json.load`
needs all of it, whole and in memory.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

_CHUNK = 2**20
_MOST_VALUE_CHARACTERS = 2**24
_NOT_SPACE = re.compile(r"\S")
_PLAIN_KEY = re.compile(r'"([^"\\]*)":')
# All that can be left of a number, a word or a string that the end of the text cut short.
_CUT_TOKEN = re.compile(r'[\w.+\\-]*\s*|"(?:[^"\\]|\\.)*\\?')


class CutOff(Exception):
    """The text ended inside the document. `torn` is whether part of a value was lost."""

    def __init__(self, torn: bool) -> None:
        self.torn = torn


class JsonStream:
    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._text, self._at, self._lines = "", 0, 0
        self._decode = json.JSONDecoder().raw_decode

    @property
    def line(self) -> int:
        return self._lines + self._text.count("\n", 0, self._at) + 1

    def names(self) -> Iterator[str]:
        """An object's keys. The caller reads each one's value before asking for the next."""
        for _ in self._members("{", "}"):
            if plain := _PLAIN_KEY.match(self._text, self._at):
                key, self._at = plain[1], plain.end()
            else:
                key = self.value()
                self._take(":")
            yield key

    def items(self) -> Iterator[Any]:
        """An array's values."""
        return (self.value() for _ in self._members("[", "]"))

    def value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if not _CUT_TOKEN.fullmatch(self._text, error.pos):
                    self._at = error.pos
                    raise ValueError(error.msg) from None
                if not self._refill():
                    raise CutOff(torn=True) from None
            else:
                # A number at the end of the buffer may go on in the next chunk.
                if end + 2 < len(self._text) or not self._refill():
                    self._at = end
                    return value

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        while self._peek() != closing:
            yield
            if self._text.startswith(",", self._at):
                self._at += 1
            elif self._peek() != closing:
                self._take(",")
        self._take(closing)

    def _take(self, mark: str) -> None:
        if (found := self._peek()) != mark:
            raise ValueError(f"expected {mark!r} and found {found!r}")
        self._at += 1

    def _peek(self) -> str:
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._refill():
                raise CutOff(torn=False)
        self._at = found.start()
        return found[0]

    def _refill(self) -> bool:
        if len(self._text) - self._at > _MOST_VALUE_CHARACTERS:
            raise ValueError("one value is over 16 MB")
        if more := self._file.read(_CHUNK):
            self._lines = self.line - 1
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
