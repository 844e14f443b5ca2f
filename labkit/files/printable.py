"""Text from a file, made safe to print."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """With each code that a terminal would obey, such as the escape, spelt out instead."""
    return _CONTROL.sub(lambda code: code[0].encode("unicode_escape").decode(), text)
