"""Special functions that the C library lacks.

The chains of a vector cannot take different branches, so each function has few cases, and most
take the same time for every argument: polynomials, and quadrature with a fixed number of points.
Their constants are derived when they are first needed. The same graph serves single precision.
"""
