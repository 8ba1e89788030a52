"""Rules: what the functions of Python, NumPy, SciPy and pandas do to stand-ins.

A rule takes the arguments of the function that it replaces, and is mostly written with simpler
NumPy functions. Importing a module registers its rules.
"""

from . import (  # noqa: F401
    arrays,
    counting,
    data_frames,
    eigenvalues,
    fourier,
    indexing,
    matrices,
    numerics,
    operators,
    ordering,
    output,
    polynomials,
    products,
    python_builtins,
    python_math,
    reductions,
    special,
    ufuncs,
)
