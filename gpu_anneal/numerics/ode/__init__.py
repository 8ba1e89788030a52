"""Initial value problems: adaptive solvers of ordinary differential equations, as loops."""

from .integration import Event, Integration, Solution
from .rosenbrock import Rodas5P
from .runge_kutta import explicit_method
from .system import Method, System, Tolerances

__all__ = [
    "Event",
    "Integration",
    "Method",
    "Rodas5P",
    "Solution",
    "System",
    "Tolerances",
    "explicit_method",
]
