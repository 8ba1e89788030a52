"""Calling the user's own functions on real numbers, in this process or on a worker.

A worker imports this package alone. It needs only NumPy, so that workers start quickly.
"""

from .libraries import is_library
from .point_function import PointFunction
from .values import OnIntegers, call_objective, call_vector, raised_explicitly

__all__ = [
    "OnIntegers",
    "PointFunction",
    "call_objective",
    "call_vector",
    "is_library",
    "raised_explicitly",
]
