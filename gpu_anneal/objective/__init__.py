"""The user's function as the engine uses it: traced into the kernel, or called from Python.

`Objective` in `base.py` is the one interface. Only estimates of cost depend on which kind it is.
"""

from .base import Best, Candidates, Objective, OpenStep, Stepper
from .black_box import BlackBox, VectorizedBlackBox
from .referee import WrongKernel
from .traced import NearLimit, TracedObjective
from .worksheet import PointSheet, Pool

__all__ = [
    "Best",
    "BlackBox",
    "Candidates",
    "NearLimit",
    "Objective",
    "OpenStep",
    "PointSheet",
    "Pool",
    "Stepper",
    "TracedObjective",
    "VectorizedBlackBox",
    "WrongKernel",
]
