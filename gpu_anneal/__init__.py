"""Global optimisation of plain NumPy functions, by thousands of annealing chains on a GPU."""

import importlib
from typing import TYPE_CHECKING, Any

from ._version import __version__

if TYPE_CHECKING:
    from .api import maximize, minimize, source
    from .fitting.api import fit, least_squares
    from .methods.adaptive import Adaptive
    from .methods.classic import Classic
    from .problem.discrete import Binary, Labels, Permutation, Spins, Subset
    from .problem.sweep import Each
    from .results.comparison import compare
    from .results.fit import Fit
    from .results.reading import load
    from .results.result import Result
    from .scipy._method import scipy_method
    from .status import Status

__all__ = [
    "Adaptive",
    "Binary",
    "Classic",
    "Each",
    "Fit",
    "Labels",
    "Permutation",
    "Result",
    "Spins",
    "Status",
    "Subset",
    "__version__",
    "compare",
    "fit",
    "least_squares",
    "load",
    "maximize",
    "minimize",
    "scipy_method",
    "source",
]

# Names are imported on first use, so that `gpu-anneal --help` does not wait for SciPy.
_HOMES = {
    **dict.fromkeys(("Binary", "Labels", "Permutation", "Spins", "Subset"), "problem.discrete"),
    "Adaptive": "methods.adaptive",
    "Classic": "methods.classic",
    "Each": "problem.sweep",
    "Fit": "results.fit",
    "Result": "results.result",
    "Status": "status",
    "compare": "results.comparison",
    "fit": "fitting.api",
    "least_squares": "fitting.api",
    "load": "results.reading",
    "scipy_method": "scipy._method",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
