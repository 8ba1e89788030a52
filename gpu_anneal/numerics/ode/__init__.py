"""Initial value problems: adaptive solvers of ordinary differential equations, as loops."""

from .integration import MOST_STIFF_STEPS, Event, Integration, Solution
from .rosenbrock import Rodas5P
from .runge_kutta import explicit_method
from .system import Method, System, Tolerances

__all__ = [
    "MOST_STIFF_STEPS",
    "Event",
    "Integration",
    "Method",
    "Rodas5P",
    "Solution",
    "System",
    "Tolerances",
    "explicit_method",
]
