"""Checks of single arguments. An error names the argument, its value and what is allowed."""

import difflib
import math
import numbers
import reprlib
import textwrap
from collections.abc import Callable, Collection, Iterable
from typing import Any, NoReturn

import numpy as np

# Chains count their steps in 32 bits.
LARGEST_COUNT = 2_000_000_000


def refuse(name: str, value: Any, wanted: str, error: type[Exception] = ValueError) -> NoReturn:
    """Raise the error "NAME must be WANTED, not VALUE"."""
    shown = value.item() if isinstance(value, np.generic) else value
    raise error(f"{name} must be {wanted}, not {reprlib.repr(shown)}")


def real(name: str, value: Any, wanted: str, allowed: Callable[[float], bool]) -> float:
    """Check that `value` is a real number that passes `allowed`, and return it as a float.

    `wanted` describes the allowed values in the error message.
    """
    number = value[()] if isinstance(value, np.ndarray) else value
    if isinstance(number, bool) or not isinstance(number, numbers.Real):
        refuse(name, value, wanted, TypeError)
    if not allowed(float(number)):
        refuse(name, value, wanted)
    return float(number)


def positive(name: str, value: Any) -> float:
    return real(name, value, "a finite number above 0", lambda number: 0 < number < math.inf)


def count(name: str, value: Any, least: int = 1, most: float = LARGEST_COUNT) -> int:
    """Check that `value` is a whole number in range, and return it as an int. 1e6 is accepted."""
    wanted = f"a whole number from {least}" + (f" to {most:,}" if most < math.inf else " up")
    return int(real(name, value, wanted, lambda n: n.is_integer() and least <= n <= most))


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_ | int):
        refuse(name, value, "True or False", TypeError)
    return bool(value)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value.lower() not in choices:
        allowed = " or ".join(map(repr, choices))
        raise ValueError(f"{name} must be {allowed}, not {value!r}{suggestion(value, choices)}")
    return value.lower()


def suggestion(value: Any, choices: Collection[str]) -> str:
    """The text "; did you mean ...?" with the closest choice, or "" if none is close."""
    close = difflib.get_close_matches(str(value), choices, n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def listed(names: Iterable[str], most_letters: int = 200) -> str:
    """The first of some names, for an error message."""
    return textwrap.shorten(", ".join(names), most_letters, placeholder=" ...")


def named_function(name: str, value: Any, known: Collection[str]) -> Any:
    """Check that `value` is a callable or one of the `known` names, and return it."""
    return value if callable(value) else choice(name, value, known)
