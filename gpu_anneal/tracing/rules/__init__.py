"""What NumPy's, SciPy's and Python's functions do to stand-ins. Importing a module registers it."""

from . import (  # noqa: F401
    arrays,
    data_frames,
    indexing,
    matrices,
    numerics,
    ordering,
    polynomials,
    products,
    python_builtins,
    python_math,
    reductions,
    ufuncs,
)
