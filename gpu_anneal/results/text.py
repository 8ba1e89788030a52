"""Users' text, made safe to print."""

import re

_CONTROL_CHARACTERS = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f"  # commands to a terminal; all but the tab and the newline
    r"\u202a-\u202e\u2066-\u2069"  # changes of the direction of writing
    r"\ud800-\udfff]"  # undecodable bytes, which cannot be written as UTF-8
)


def printable(value: object) -> str:
    r"""Return the text of `value`, with each control character spelled out, as in `\x1b`."""
    return _CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], str(value))


def one_line(value: object) -> str:
    """Return the `printable` text of `value`, with spaces for its tabs and newlines."""
    return re.sub(r"[\t\n]", " ", printable(value))
